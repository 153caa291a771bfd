/* The life of a replica, through the seam and with real processes: in a sandbox, then without. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/timestamp.h"
#include "support/disk.h"
#include "support/gang_rig.h"
#include "support/test.h"

#define PLAIN ((struct replica_plan){0})

/* Every process of a tree inherits this lock, so it is free exactly when all of them are gone. */
#define HOLD_LOCK "exec 9>/gcs/bucket/lock; flock 9; "
#define DETACH_STUBBORN_CHILD                                                                      \
    "(setsid sh -c 'trap \"\" TERM HUP; echo detached; exec sleep 1000' &); "

static int in_sandbox(void **state)
{
    *state = gang_rig_new(RUNTIME_AUTO, "{}");
    return 0;
}

static int without_sandbox(void **state)
{
    *state = gang_rig_new(RUNTIME_AUTO, "{\"sandbox\": {\"enabled\": false}}");
    return 0;
}

static int tear_down(void **state)
{
    gang_rig_free(*state);
    return 0;
}

static struct path in_bucket(const struct gang_rig *rig, const char *name)
{
    return path_format("%s/bucket/%s", rig->project.text, name);
}

static bool tree_is_gone(const struct gang_rig *rig)
{
    int fd = open(in_bucket(rig, "lock").text, O_RDONLY | O_CLOEXEC);
    require(fd >= 0);
    bool is_free = flock(fd, LOCK_EX | LOCK_NB) == 0;
    close(fd);
    return is_free;
}

static void assert_ran_once(const struct gang_rig *rig)
{
    struct buf runs = disk_contents(in_bucket(rig, "runs").text);
    assert_slice_is(buf_slice(&runs), "ran\n");
    buf_fini(&runs);
}

/* The process whose command line names this test's own gang folder. */
static pid_t runner_of(const struct gang_rig *rig, const char *gang)
{
    struct path stem = path_format("%s/%s/" RIG_REPLICA, rig->gangs.text, gang);
    DIR *proc = opendir("/proc");
    require(proc);
    pid_t found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(proc));) {
        struct buf text = BUF_WITH_LIMIT(4 * KIB);
        struct err err;
        if (file_read(path_format("/proc/%s/cmdline", entry->d_name).text, &text, &err) &&
            memmem(buf_string(&text), text.size, stem.text, strlen(stem.text) + 1))
            found = (pid_t)strtol(entry->d_name, NULL, 10);
        buf_fini(&text);
    }
    closedir(proc);
    require(found > 1);
    return found;
}

static void logs_both_streams_and_the_exit_status(void **state)
{
    struct gang_rig *rig = *state;
    int64_t before = timestamp_now();
    gang_rig_start_script(
        rig, "g", PLAIN,
        "echo one; echo two >/dev/stderr; printf 'a\\0b\\377é\\n'; printf last; exit 3");
    struct replica_status status = gang_rig_await_end(rig, "g");
    const char *log = gang_rig_log(rig, "g");
    assert_ptr_equal(strstr(log, "notice: Runtime: the built-in program"), log);
    assert_contains(log, "\nout: one\n");
    assert_contains(log, "\nerror: two\n");
    assert_contains(log, "\nout: a\\x00b\\xffé\n");
    assert_contains(log, "\nout: last\n");
    assert_int_equal(status.end, END_EXITED);
    assert_int_equal(status.code, 3);
    assert_in_range(status.start_time_us, before, status.end_time_us);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0); /* no child is left, alive or dead */
}

static void loses_no_line_of_a_flood(void **state)
{
    const char *at = strstr(gang_rig_run(*state, "g", "seq 100000"), "out: 1\n");
    for (long expected = 1; expected <= 100000; expected++) {
        require(at);
        assert_int_equal(strtol(at + strlen("out: "), NULL, 10), expected);
        at = strchr(at, '\n') + 1;
    }
}

static void tells_a_signal_from_an_exit_status(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(rig, "exits", PLAIN, "exit 137");
    gang_rig_start_script(rig, "dies", PLAIN, "kill -KILL 0");
    struct replica_status exits = gang_rig_await_end(rig, "exits"),
                          dies = gang_rig_await_end(rig, "dies");
    assert_true(exits.end == END_EXITED && exits.code == 137);
    assert_true(dies.end == END_SIGNALLED && dies.code == SIGKILL);
}

static void says_why_a_command_did_not_start(void **state)
{
    struct gang_rig *rig = *state;
    json_t *command = json_pack("[s]", "no-such-program");
    gang_rig_start(rig, "g", (struct replica_plan){.command = command});
    json_decref(command);
    struct replica_status status = gang_rig_await_end(rig, "g");
    assert_int_equal(status.end, END_NOT_STARTED);
    assert_string_equal(status.detail, "cannot run \"no-such-program\": No such file or directory");
}

static void gives_arguments_to_the_built_in_program(void **state)
{
    struct gang_rig *rig = *state;
    json_t *args = json_pack("[s, s]", "inspect", "/gcs/bucket/t.csv");
    struct err err;
    assert_ok(file_replace(in_bucket(rig, "t.csv").text, SLICE("height,width\n1,2\n3,4\n"), &err));
    gang_rig_start(rig, "g", (struct replica_plan){.args = args});
    json_decref(args);
    struct replica_status status = gang_rig_await_end(rig, "g");
    assert_contains(gang_rig_log(rig, "g"), "width");
    assert_true(status.end == END_EXITED && status.code == 0);
}

static void passes_on_nothing_of_the_server(void **state)
{
    struct gang_rig *rig = *state;
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    signal(SIGPIPE, SIG_IGN);
    setenv("SERVER_SECRET", "hush", 1);
    int leak = fcntl(STDERR_FILENO, F_DUPFD, 50);
    json_t *env = json_pack("{s:s}", "GREETING", "a \"b\" $c");
    gang_rig_start_script(
        rig, "g", (struct replica_plan){.env = env, .cpus = 1.5},
        "env; echo descriptors $(ls /proc/self/fd); exec grep ^Sig /proc/self/status");
    json_decref(env);
    close(leak);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &before, NULL);

    gang_rig_await_end(rig, "g");
    const char *log = gang_rig_log(rig, "g");
    assert_null(strstr(log, "hush"));
    assert_contains(log, "out: GREETING=a \"b\" $c\n");
    assert_contains(log, "out: OMP_NUM_THREADS=2\n");
    assert_contains(log, "out: PYTHONUNBUFFERED=1\n");
    assert_contains(log, "out: descriptors 0 1 2 3\n"); /* the last is the listing's own */
    assert_contains(log, "SigBlk:\t0000000000000000");
    assert_contains(log, "SigIgn:\t0000000000000000");
}

static void runs_once_however_often_it_is_started(void **state)
{
    struct gang_rig *rig = *state;
    const char *script = "echo ran >>/gcs/bucket/runs";
    pid_t rivals[4];
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        if ((rivals[i] = fork()) == 0) {
            gang_rig_start_script(rig, "g", PLAIN, script);
            _exit(0);
        }
    }
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        require(waitpid(rivals[i], NULL, 0) == rivals[i]);
    gang_rig_start_script(rig, "g", PLAIN, script);
    gang_rig_await_end(rig, "g");
    gang_rig_restart(rig);
    gang_rig_start_script(rig, "g", PLAIN, script);
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_EXITED);
    assert_ran_once(rig);
}

static void starts_what_a_dead_server_only_began_to(void **state)
{
    struct gang_rig *rig = *state;
    struct path folder;
    struct err err;
    int claim;
    assert_ok(rig->executor->make_folder(rig->executor, "g", &folder, &err));
    assert_ok(
        claim_take(path_format("%s/g/" RIG_REPLICA ".status", rig->gangs.text).text, &claim, &err));
    close(claim);
    assert_int_equal(gang_rig_await_end(rig, "g").phase, REPLICA_ABSENT);
    gang_rig_run(rig, "g", "echo ran >>/gcs/bucket/runs");
    assert_ran_once(rig);
}

static void is_adopted_by_another_executor(void **state)
{
    struct gang_rig *rig = *state;
    require(mkfifo(in_bucket(rig, "go").text, 0600) == 0);
    gang_rig_start_script(rig, "g", PLAIN, "echo before; cat /gcs/bucket/go; exit 5");
    gang_rig_await_line(rig, "g", "out: before");
    gang_rig_restart(rig);

    json_t *gangs = rig->executor->list(rig->executor), *expected = json_pack("[s]", "g");
    assert_true(json_equal(gangs, expected));
    json_decref(gangs);
    json_decref(expected);
    struct err err;
    assert_ok(file_replace(in_bucket(rig, "go").text, SLICE("after\n"), &err));
    assert_int_equal(gang_rig_await_end(rig, "g").code, 5);
    assert_contains(gang_rig_log(rig, "g"), "out: before\nout: after\n");
}

static void ends_what_a_command_leaves_running(void **state)
{
    gang_rig_run(*state, "g", HOLD_LOCK DETACH_STUBBORN_CHILD "sleep 1000 &");
    assert_true(tree_is_gone(*state));
}

static void gives_a_program_under_a_shell_its_grace(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(rig, "g", PLAIN,
                          "sh -c 'trap \"sleep 0.2; echo saved; exit\" TERM; echo ready; "
                          "while :; do sleep 0.1; done'; echo unreached");
    gang_rig_await_line(rig, "g", "out: ready");
    rig->executor->stop(rig->executor, "g", 1000);
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_STOPPED);
    assert_contains(gang_rig_log(rig, "g"), "out: saved\n");
    assert_null(strstr(gang_rig_log(rig, "g"), "unreached"));
}

static void kills_what_outlasts_the_grace(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(rig, "g", PLAIN,
                          HOLD_LOCK "trap '' TERM; " DETACH_STUBBORN_CHILD "sleep 1000");
    gang_rig_await_line(rig, "g", "out: detached");
    rig->executor->stop(rig->executor, "g", 1000);
    assert_false(tree_is_gone(rig));
    rig->executor->stop(rig->executor, "g", 0.1);
    rig->executor->stop(rig->executor, "g", 1000); /* which does not put the end off again */
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_STOPPED);
    assert_true(tree_is_gone(rig));
    assert_contains(gang_rig_log(rig, "g"), "did not end within its grace period");
}

static void stops_at_any_moment_of_starting(void **state)
{
    struct gang_rig *rig = *state;
    for (unsigned i = 0; i < 12; i++) {
        struct path gang = path_format("g%u", i);
        gang_rig_start_script(rig, gang.text, PLAIN, "exec sleep 1000");
        usleep(i * 1000);
        rig->executor->stop(rig->executor, gang.text, 1000);
        assert_int_equal(gang_rig_await_end(rig, gang.text).end, END_STOPPED);
    }
}

static void starts_nothing_after_a_stop(void **state)
{
    struct gang_rig *rig = *state;
    rig->executor->stop(rig->executor, "g", 0);
    gang_rig_restart(rig);
    gang_rig_start_script(rig, "g", PLAIN, "true");
    assert_int_equal(gang_rig_await_end(rig, "g").phase, REPLICA_ABSENT);
}

static void leaves_no_process_when_its_runner_is_killed(void **state)
{
    struct gang_rig *rig = *state;
    const char *script =
        HOLD_LOCK "echo ran >>/gcs/bucket/runs; " DETACH_STUBBORN_CHILD "sleep 1000";
    gang_rig_start_script(rig, "g", PLAIN, script);
    gang_rig_await_line(rig, "g", "out: detached");
    require(kill(runner_of(rig, "g"), SIGKILL) == 0);
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_LOST);
    assert_true(tree_is_gone(rig));
    gang_rig_start_script(rig, "g", PLAIN, script);
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_LOST);
    assert_ran_once(rig);
}

static void ends_gently_when_its_runner_is_terminated(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(
        rig, "g", PLAIN,
        "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.1 || :; done");
    gang_rig_await_line(rig, "g", "out: ready");
    require(kill(runner_of(rig, "g"), SIGTERM) == 0);
    assert_int_equal(gang_rig_await_end(rig, "g").end, END_LOST);
    assert_contains(gang_rig_log(rig, "g"), "out: saved\n");
}

/* Skips the test unless the log shows that limits were in force. */
static void need_limits(const char *log)
{
    if (strstr(log, "not enforced")) {
        print_message("cgroups are not delegated to this process\n");
        skip();
    }
}

static void reports_running_out_of_memory(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(rig, "g", (struct replica_plan){.memory_bytes = 32 * MIB},
                          "dd if=/dev/zero of=/dev/null bs=128M count=1");
    struct replica_status status = gang_rig_await_end(rig, "g");
    need_limits(gang_rig_log(rig, "g"));
    assert_int_equal(status.end, END_OUT_OF_MEMORY);
    assert_contains(status.detail, "memory limit of 32 MiB");
}

static void limits_its_cpu_and_removes_its_cgroup(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_start_script(
        rig, "g", (struct replica_plan){.cpus = 0.5},
        "group=$(grep -o '/[^:]*trainyard-.*' /proc/self/cgroup | head -1); "
        "for folder in /sys/fs/cgroup$group /sys/fs/cgroup/cpu$group; do "
        "cat $folder/cpu.max 2>/dev/null || cat $folder/cpu.cfs_quota_us 2>/dev/null || continue; "
        "printf %s $folder >/gcs/bucket/folder; done");
    gang_rig_await_end(rig, "g");
    need_limits(gang_rig_log(rig, "g"));
    assert_contains(gang_rig_log(rig, "g"), "out: 50000");
    struct buf folder = disk_contents(in_bucket(rig, "folder").text);
    assert_false(file_exists(buf_string(&folder)));
    buf_fini(&folder);
}

static void unpacks_its_source_and_leaves_no_files(void **state)
{
    struct gang_rig *rig = *state;
    gang_rig_run(rig, "pack",
                 "mkdir lib; echo 'echo unpacked' >lib/run; chmod +x lib/run; tar cf - . | gzip "
                 ">/gcs/bucket/s.tar.gz");
    gang_rig_start_script(rig, "g", (struct replica_plan){.source_uri = "gs://bucket/s.tar.gz"},
                          "lib/run; test -z \"$(ls ~)\"; mkdir -p a/b ~/c; chmod 0 a/b a");
    assert_int_equal(gang_rig_await_end(rig, "g").code, 0);
    assert_contains(gang_rig_log(rig, "g"), "out: unpacked\n");
    assert_false(file_exists(path_format("%s/g/" RIG_REPLICA ".scratch", rig->gangs.text).text));
    rig->executor->remove(rig->executor, "g");
    assert_false(file_exists(path_join(rig->gangs.text, "g").text));

    gang_rig_start_script(rig, "absent", (struct replica_plan){.source_uri = "gs://bucket/none"},
                          "true");
    struct replica_status status = gang_rig_await_end(rig, "absent");
    assert_int_equal(status.end, END_NOT_STARTED);
    assert_contains(status.detail, "bucket/none: cannot read it: No such file");
}

#define BOTH_WAYS(test)                                                                            \
    {#test, test, in_sandbox, tear_down},                                                          \
    {                                                                                              \
        .name = #test " (no sandbox)", test, without_sandbox, tear_down                            \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(logs_both_streams_and_the_exit_status),
        BOTH_WAYS(loses_no_line_of_a_flood),
        BOTH_WAYS(tells_a_signal_from_an_exit_status),
        BOTH_WAYS(says_why_a_command_did_not_start),
        BOTH_WAYS(gives_arguments_to_the_built_in_program),
        BOTH_WAYS(passes_on_nothing_of_the_server),
        BOTH_WAYS(runs_once_however_often_it_is_started),
        BOTH_WAYS(starts_what_a_dead_server_only_began_to),
        BOTH_WAYS(is_adopted_by_another_executor),
        BOTH_WAYS(ends_what_a_command_leaves_running),
        BOTH_WAYS(gives_a_program_under_a_shell_its_grace),
        BOTH_WAYS(kills_what_outlasts_the_grace),
        BOTH_WAYS(stops_at_any_moment_of_starting),
        BOTH_WAYS(starts_nothing_after_a_stop),
        BOTH_WAYS(leaves_no_process_when_its_runner_is_killed),
        BOTH_WAYS(ends_gently_when_its_runner_is_terminated),
        BOTH_WAYS(reports_running_out_of_memory),
        BOTH_WAYS(limits_its_cpu_and_removes_its_cgroup),
        BOTH_WAYS(unpacks_its_source_and_leaves_no_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
