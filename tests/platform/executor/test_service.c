/* Replicas that answer HTTP: their socket, their network, their probes and their CPU time. */
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/unix_socket.h"
#include "net/listener.h"
#include "support/gang_rig.h"
#include "support/scratch.h"
#include "support/test.h"

#define PORT 8080
#define PATIENCE_MS 60000
/* Its socket's path is longer than sockaddr_un holds. */
#define LONG_NAME                                                                                  \
    "a-gang-whose-name-goes-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on"

/* Once /gcs/bucket/wait is gone, it sends each connection's bytes back, and then "bye". */
#define ECHO_SERVER                                                                                \
    "while test -e /gcs/bucket/wait; do sleep 0.02; done; exec python3 -c '\n"                     \
    "import os, socketserver as s\n"                                                               \
    "class Echo(s.BaseRequestHandler):\n"                                                          \
    "    def handle(self):\n"                                                                      \
    "        while data := self.request.recv(65536): self.request.sendall(data)\n"                 \
    "        self.request.sendall(b\"bye\")\n"                                                     \
    "server = s.ThreadingTCPServer((\"127.0.0.1\", int(os.environ[\"AIP_HTTP_PORT\"])), Echo)\n"   \
    "print(\"listening on\", server.server_address[1])\n"                                          \
    "server.serve_forever()'"

static struct gang_rig *rig;
static struct buf answer;

static int set_up(void **state)
{
    rig = gang_rig_new(RUNTIME_HOST, *state ? *state : "{}");
    answer = BUF_WITH_LIMIT(64 * MIB);
    return 0;
}

static int tear_down(void **state)
{
    gang_rig_free(rig);
    buf_fini(&answer);
    return 0;
}

static void need_sandbox(void)
{
    if (!rig->executor->capacity(rig->executor).is_sandboxed) {
        print_message("namespaces are forbidden here\n");
        skip();
    }
}

static struct path in_bucket(const char *name)
{
    return path_format("%s/bucket/%s", rig->project.text, name);
}

static void touch(const char *name)
{
    require(mknod(in_bucket(name).text, S_IFREG | 0644, 0) == 0);
}

static int dial(const char *gang)
{
    struct executor *e = rig->executor;
    return unix_socket_connect(e->address(e, gang, RIG_REPLICA).text, SOCK_NONBLOCK);
}

/* Sends and receives at once, until the other side has done. */
static const char *exchange(int fd, struct slice request, bool half_closes)
{
    assert_true(fd >= 0);
    buf_clear(&answer);
    for (ssize_t got = -1; got != 0;) {
        struct pollfd event = {fd, request.size ? POLLIN | POLLOUT : POLLIN};
        assert_int_equal(poll(&event, 1, PATIENCE_MS), 1);
        ssize_t sent = request.size ? send(fd, request.data, request.size, MSG_NOSIGNAL) : 0;
        request = slice_from(request, (size_t)MAX(sent, 0));
        if (!request.size && half_closes)
            shutdown(fd, SHUT_WR);
        got = read(fd, buf_reserve(&answer, 64 * KIB), 64 * KIB);
        got = got < 0 && errno != EAGAIN ? 0 : got;
        answer.size += (size_t)MAX(got, 0);
    }
    close(fd);
    return buf_string(&answer);
}

static const char *echo(const char *gang)
{
    return exchange(dial(gang), SLICE("hello "), true);
}

static void start_echo(const char *gang, struct replica_plan replica)
{
    replica.image = "example.com/echo";
    replica.http_port = replica.http_port ? replica.http_port : PORT;
    gang_rig_start_script(rig, gang, replica, ECHO_SERVER);
}

static void serves_a_built_in_model_on_the_inherited_socket(void **state)
{
    gang_rig_run(rig, "train",
                 "(echo x,y; for i in $(seq 200); do echo $i,$((2 * i)); done) > rows.csv;"
                 "trainyard train rows.csv --target y --algorithm linear --out /gcs/bucket/model");
    struct path model = in_bucket("model");
    gang_rig_start(rig, LONG_NAME,
                   (struct replica_plan){.http_port = PORT, .model_folder = model.text, .cpus = 1});
    struct slice request = SLICE("POST /predict HTTP/1.0\r\nContent-Length: 23\r\n\r\n"
                                 "{\"instances\":[{\"x\":5}]}");
    assert_contains(exchange(dial(LONG_NAME), request, false), "{\"predictions\":[");

    gang_rig_restart(rig);
    assert_contains(exchange(dial(LONG_NAME), request, false), "{\"predictions\":[");
    rig->executor->stop(rig->executor, LONG_NAME, 10);
    assert_int_equal(gang_rig_await_end(rig, LONG_NAME).code, 0);
    assert_int_equal(dial(LONG_NAME), -1);
    assert_int_equal(errno, ECONNREFUSED);
}

static void a_connection_waits_until_the_program_listens(void **state)
{
    touch("wait");
    start_echo("late", (struct replica_plan){0});
    int fd = dial("late");
    gang_rig_await_line(rig, "late", "Runtime:");
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN}, 1, 100), 0);
    unlink(in_bucket("wait").text);
    assert_string_equal(exchange(fd, SLICE("hello "), true), "hello bye");
}

static void a_waiting_connection_ends_with_a_program_that_never_listens(void **state)
{
    touch("wait");
    gang_rig_start_script(rig, "broken", (struct replica_plan){.image = "any", .http_port = PORT},
                          "while test -e /gcs/bucket/wait; do sleep 0.02; done; exit 3");
    int fd = dial("broken");
    unlink(in_bucket("wait").text);
    assert_string_equal(exchange(fd, SLICE("hello"), true), "");
    assert_int_equal(gang_rig_await_end(rig, "broken").code, 3);
    json_t *packages = rig->executor->packages(rig->executor, "broken", RIG_REPLICA);
    assert_contains(json_get_string(packages, "python"), "3.");
    json_decref(packages);
}

static void relays_more_than_its_buffers_hold(void **state)
{
    start_echo("bulk", (struct replica_plan){0});
    struct buf bytes = BUF_WITH_LIMIT(32 * MIB);
    for (unsigned i = 0; bytes.size < 16 * MIB; i++)
        buf_printf(&bytes, "%u ", i);
    exchange(dial("bulk"), buf_slice(&bytes), true);
    buf_add(&bytes, SLICE("bye"));
    assert_true(slice_equal(buf_slice(&answer), buf_slice(&bytes)));
    buf_fini(&bytes);
}

static struct listener listen_on_loopback(unsigned *port)
{
    struct address address;
    struct listener listener;
    struct err err;
    assert_ok(address_of_host(&address, "127.0.0.1", 0, &err));
    assert_ok(listener_open(&listener, &address, &err));
    *port = (unsigned)strtoul(strrchr(listener.url, ':') + 1, NULL, 10);
    return listener;
}

static void replicas_share_a_port_number_and_no_network(void **state)
{
    need_sandbox();
    unsigned taken;
    struct listener ours = listen_on_loopback(&taken);
    const char *gangs[] = {"one", "two"};
    for (size_t i = 0; i < COUNT_OF(gangs); i++) {
        start_echo(gangs[i], (struct replica_plan){.http_port = taken});
        assert_string_equal(echo(gangs[i]), "hello bye");
        gang_rig_await_line(rig, gangs[i], path_format("listening on %u", taken).text);
    }
    assert_int_equal(accept(ours.fd, NULL, NULL), -1);
    listener_close(&ours);
}

static void reaches_the_server_and_no_other_port(void **state)
{
    need_sandbox();
    unsigned port, other_port;
    struct listener server = listen_on_loopback(&port), other = listen_on_loopback(&other_port);
    json_t *env = json_pack("{ss}", "TRAINYARD_URL", server.url);
    struct path script =
        path_format("echo port $AIP_HTTP_PORT; python3 -c '\nimport socket\n"
                    "print(\"other\", socket.socket().connect_ex((\"127.0.0.1\", %u)))\n"
                    "print(socket.create_connection((\"127.0.0.1\", int(\"%u\"))).recv(9))'",
                    other_port, port);
    /* It even wants the server's port for itself. */
    gang_rig_start_script(rig, "caller",
                          (struct replica_plan){.image = "any", .http_port = port, .env = env},
                          script.text);
    assert_int_equal(poll(&(struct pollfd){server.fd, POLLIN}, 1, PATIENCE_MS), 1);
    exchange(accept4(server.fd, NULL, NULL, SOCK_NONBLOCK), SLICE("welcome"), true);
    assert_int_equal(gang_rig_await_end(rig, "caller").code, 0);
    const char *log = gang_rig_log(rig, "caller");
    assert_contains(log, "b'welcome'");
    assert_contains(log, path_format("other %d", ECONNREFUSED).text);
    assert_null(strstr(log, path_format("out: port %u\n", port).text));
    json_decref(env);
    listener_close(&server);
    listener_close(&other);
}

static void a_gang_reaches_its_servers_but_cannot_replace_them(void **state)
{
    need_sandbox();
    json_t *server = json_pack("[sss]", "sh", "-c", ECHO_SERVER);
    json_t *driver =
        json_pack("[sss]", "sh", "-ec",
                  "rm $TRAINYARD_SOCKETS/server && exit 9; python3 -c '\nimport os, socket\n"
                  "s = socket.socket(socket.AF_UNIX); s.connect(os.environ[\"TRAINYARD_SOCKETS\"] "
                  "+ \"/server\")\n"
                  "s.sendall(b\"ping\"); print(s.recv(4))'");
    struct replica_plan replicas[] = {
        {.name = RIG_REPLICA, .image = "any", .command = driver},
        {.name = "server", .image = "any", .command = server, .http_port = PORT}};
    struct gang_plan plan = {"batch", "demo", rig->project.text, replicas, 2};
    struct executor *e = rig->executor;
    struct err err;
    assert_ok(e->start(e, &plan, &err));
    assert_int_equal(gang_rig_await_end(rig, "batch").code, 0);
    assert_contains(gang_rig_log(rig, "batch"), "b'ping'");
    e->stop(e, "batch", 0);
    for (struct replica_status status = {0}; status.phase != REPLICA_ENDED; usleep(1000))
        e->status(e, "batch", "server", &status);
    json_decref(server);
    json_decref(driver);
}

static void without_a_sandbox_it_takes_a_free_port_and_says_so(void **state)
{
    json_t *command = json_pack("[ssssssss]", "sh", "-c", "echo \"$@\" $PORT $ROWS;" ECHO_SERVER,
                                "sh", "--port", "8080", "--bind=0.0.0.0:8080", "--rows=8080");
    json_t *env = json_pack("{ss ss}", "PORT", "8080", "ROWS", "8080");
    gang_rig_start(
        rig, "open",
        (struct replica_plan){.image = "any", .command = command, .env = env, .http_port = PORT});
    assert_string_equal(echo("open"), "hello bye");
    gang_rig_await_line(rig, "open", "listening on ");
    const char *log = gang_rig_log(rig, "open");
    long port = strtol(strstr(log, "listening on ") + strlen("listening on "), NULL, 10);
    assert_int_not_equal(port, PORT);
    assert_contains(log, "Whoever can reach that port needs no token");
    assert_contains(
        log,
        path_format("--port %ld --bind=0.0.0.0:%ld --rows=8080 %ld 8080", port, port, port).text);
    json_decref(command);
    json_decref(env);
}

static json_t *new_probe(const char *script, int failure_threshold)
{
    return json_pack("{s{s[sss]} si si si}", "exec", "command", "sh", "-c", script, "periodSeconds",
                     1, "timeoutSeconds", 30, "failureThreshold", failure_threshold);
}

static void the_address_follows_the_startup_and_health_probes(void **state)
{
    json_t *startup = new_probe("test -e /gcs/bucket/started", 100),
           *health = new_probe("test ! -e /gcs/bucket/sick", 1);
    start_echo("probed", (struct replica_plan){.startup_probe = startup, .health_probe = health});
    gang_rig_await_line(rig, "probed", "listening on");
    int early = dial("probed"), kept = dial("probed");
    shutdown(early, SHUT_WR);
    assert_int_equal(poll(&(struct pollfd){early, POLLIN}, 1, 100), 0);
    touch("started");
    assert_string_equal(exchange(early, SLICE(""), true), "bye");

    touch("sick");
    gang_rig_await_line(rig, "probed",
                        "The health probe has failed (1 in a row): sh exited with status 1");
    assert_string_equal(echo("probed"), "");
    assert_string_equal(exchange(kept, SLICE("hello"), false), "");
    unlink(in_bucket("sick").text);
    gang_rig_await_line(rig, "probed", "The health probe passes again.");
    assert_string_equal(echo("probed"), "hello bye");
    json_decref(startup);
    json_decref(health);
}

static void a_failed_startup_or_liveness_probe_ends_the_replica(void **state)
{
    json_t *slow = new_probe("sleep 1000", 1), *bad = new_probe("exit 7", 2);
    json_object_set_new(slow, "timeoutSeconds", json_integer(1));
    start_echo("slow", (struct replica_plan){.startup_probe = slow});
    start_echo("dead", (struct replica_plan){.liveness_probe = bad});
    struct replica_status status = gang_rig_await_end(rig, "slow");
    assert_int_equal(status.end, END_NOT_STARTED);
    assert_string_equal(status.detail, "its startup probe failed: sh took more than 1 s");
    assert_int_equal(gang_rig_await_end(rig, "dead").end, END_SIGNALLED);
    assert_contains(gang_rig_log(rig, "dead"),
                    "liveness probe has failed (2 in a row): sh exited with status 7");
    json_decref(slow);
    json_decref(bad);
}

static void counts_the_cpu_time_of_the_whole_tree(void **state)
{
    struct executor *e = rig->executor;
    const char *gangs[] = {"unlimited", "limited"};
    for (size_t i = 0; i < COUNT_OF(gangs); i++) {
        gang_rig_start_script(rig, gangs[i],
                              (struct replica_plan){.image = "any", .cpus = (double)i},
                              "python3 -c 'import time\nwhile time.process_time() < 0.25: pass';"
                              "echo spent; sleep 1000");
        gang_rig_await_line(rig, gangs[i], "spent");
        double seconds = 0, later = 0;
        assert_true(e->cpu_seconds(e, gangs[i], RIG_REPLICA, &seconds));
        assert_true(seconds >= 0.2);
        assert_true(e->cpu_seconds(e, gangs[i], RIG_REPLICA, &later));
        assert_true(later - seconds < 0.1);
        e->stop(e, gangs[i], 0);
        gang_rig_await_end(rig, gangs[i]);
    }
    assert_false(e->cpu_seconds(e, "unknown", RIG_REPLICA, &(double){0}));
}

static void accepts_what_has_a_server_or_a_command(void **state)
{
    struct executor *e = rig->executor;
    struct err err;
    const char *images[] = {"trainyard", "trainyard/onnx", "trainyard/sklearn:1.5",
                            "us-docker.pkg.dev/vertex-ai/prediction/tf2-cpu.2-12:latest",
                            "gcr.io/cloud-aiplatform/prediction/xgboost-cpu.0-82"};
    for (size_t i = 0; i < COUNT_OF(images); i++)
        assert_ok(e->check(e, &(struct replica_plan){.image = images[i], .http_port = PORT}, &err));
    assert_false(e->check(e, &(struct replica_plan){.image = "python:3", .http_port = PORT}, &err));
    assert_contains(err.message, "a command is needed");
    json_t *empty = json_pack("{s{}}", "exec");
    assert_false(e->check(
        e, &(struct replica_plan){.image = "trainyard", .http_port = PORT, .health_probe = empty},
        &err));
    assert_string_equal(err.message, "healthProbe.exec has no command");
    json_decref(empty);
}

#define TEST(name, config) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, config)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(serves_a_built_in_model_on_the_inherited_socket, NULL),
        TEST(a_connection_waits_until_the_program_listens, NULL),
        TEST(a_waiting_connection_ends_with_a_program_that_never_listens, NULL),
        TEST(relays_more_than_its_buffers_hold, NULL),
        TEST(replicas_share_a_port_number_and_no_network, NULL),
        TEST(reaches_the_server_and_no_other_port, NULL),
        TEST(a_gang_reaches_its_servers_but_cannot_replace_them, NULL),
        TEST(without_a_sandbox_it_takes_a_free_port_and_says_so,
             "{\"sandbox\": {\"enabled\": false}}"),
        TEST(the_address_follows_the_startup_and_health_probes, NULL),
        TEST(a_failed_startup_or_liveness_probe_ends_the_replica, NULL),
        TEST(counts_the_cpu_time_of_the_whole_tree, NULL),
        TEST(accepts_what_has_a_server_or_a_command, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
