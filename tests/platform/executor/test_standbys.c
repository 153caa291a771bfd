/* Standbys through the seam, with real processes: their lives, and the faults around a hand-over.
 * tests/e2e/test_standbys.py compares what a job sees on one with a cold start. */
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/protocol.h"
#include "support/disk.h"
#include "support/gang_rig.h"
#include "support/test.h"

#define WARM "notice: A warm start"
#define COLD "notice: A cold start, since "
#define COUNT_RUN "open('/gcs/bucket/runs', 'a').write('ran\\n')"

struct pool {
    struct gang_rig *rig;
    struct replica_plan replica;
    struct warm_plan plan;
    json_t *modules;
    size_t plan_count;
    struct warm_status status;
};

static int set_up(void **state)
{
    struct pool *p = *state = NEW(struct pool);
    p->rig = gang_rig_new(RUNTIME_HOST, "{}");
    p->replica = (struct replica_plan){RIG_REPLICA, "any", .cpus = 1, .memory_bytes = 512 * MIB};
    p->modules = json_pack("[s]", "colorsys");
    p->plan = (struct warm_plan){{NULL, "demo", p->rig->project.text, &p->replica, 1, "pool"},
                                 .modules = p->modules,
                                 .count = 1};
    p->plan_count = 1;
    return 0;
}

/* It wakes only as the seam says that it must, so news that is not announced fails the test. */
static void keep_until(struct pool *p, bool (*is_done)(const struct pool *))
{
    for (double end = clock_seconds() + 120;;) {
        struct executor *e = p->rig->executor;
        double seconds = e->keep_warm(e, &p->plan, p->plan_count, &p->status);
        if (is_done(p))
            return;
        poll(&(struct pollfd){e->change_fd, POLLIN}, 1, (int)ceil(fmin(seconds, 120) * 1000));
        if (clock_seconds() > end)
            fail_with("it never came to that: %s", p->status.problem);
        while (e->next_change(e))
            continue;
    }
}

static bool is_warm(const struct pool *p)
{
    return p->status.waiting == p->plan.count;
}

static bool has_problem(const struct pool *p)
{
    return *p->status.problem;
}

static bool is_swept(const struct pool *p)
{
    return !file_exists(path_join(p->rig->gangs.text, ".standbys").text);
}

static int tear_down(void **state)
{
    struct pool *p = *state;
    p->plan_count = 0;
    keep_until(p, is_swept);
    gang_rig_free(p->rig);
    json_decref(p->modules);
    free(p);
    return 0;
}

static struct pool *warm_pool(void **state)
{
    struct pool *p = *state;
    if (!p->rig->executor->capacity(p->rig->executor).is_sandboxed) {
        print_message("A standby needs a sandbox, and none can be made here.\n");
        skip();
    }
    keep_until(p, is_warm);
    return p;
}

/* The one runner that holds a lock on a plan that matches. */
static pid_t runner_of(const struct pool *p, const char *pattern)
{
    glob_t plans;
    require(glob(path_format("%s/%s/*" PLAN_SUFFIX, p->rig->gangs.text, pattern).text, 0, NULL,
                 &plans) == 0);
    pid_t runner = 0;
    for (size_t i = 0; i < plans.gl_pathc; i++) {
        int fd = open(plans.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
            runner = lock.l_pid;
        close(fd);
    }
    globfree(&plans);
    require(runner > 1);
    return runner;
}

static pid_t standby_of(const struct pool *p)
{
    return runner_of(p, ".standbys/*");
}

static void start(struct pool *p, const char *id, const char *code)
{
    struct path script = path_format("%s/bucket/%s.py", p->rig->project.text, id);
    struct err err;
    assert_ok(file_replace(script.text, slice_of(code), &err));
    json_t *command = json_pack("[ss++]", "python", "/gcs/bucket/", id, ".py");
    struct replica_plan replica = p->replica;
    replica.command = command;
    struct gang_plan gang = p->plan.gang;
    gang.id = id;
    gang.replicas = &replica;
    assert_ok(p->rig->executor->start(p->rig->executor, &gang, &err));
    json_decref(command);
}

static const char *finish(struct pool *p, const char *id)
{
    struct replica_status status = gang_rig_await_end(p->rig, id);
    const char *log = gang_rig_log(p->rig, id);
    if (status.phase != REPLICA_ENDED || status.end != END_EXITED || status.code)
        fail_with("it failed: %s\n%s", status.detail, log);
    return log;
}

static const char *run(struct pool *p, const char *id, const char *code)
{
    start(p, id, code);
    return finish(p, id);
}

static void assert_ran_once(const struct pool *p)
{
    struct buf runs = disk_contents(path_join(p->rig->project.text, "bucket/runs").text);
    assert_slice_is(buf_slice(&runs), "ran\n");
    buf_fini(&runs);
}

static void each_standby_serves_one_replica(void **state)
{
    struct pool *p = warm_pool(state);
    const char *code = "import sys; print('colorsys' in sys.modules)";
    const char *log = run(p, "first", code);
    assert_contains(log, WARM);
    assert_contains(log, "out: True");
    log = run(p, "second", code);
    assert_contains(log, COLD "no standby is waiting yet.");
    assert_contains(log, "out: False");
    keep_until(p, is_warm);
    assert_contains(run(p, "third", code), WARM);
}

static void other_sizes_pools_and_projects_take_none(void **state)
{
    struct pool *p = warm_pool(state);
    p->replica.cpus = 0.5;
    assert_contains(run(p, "size", ""), COLD "the pool's standbys have another size.");
    p->replica.cpus = 1;
    p->plan.gang.pool = "other";
    assert_null(strstr(run(p, "pool", ""), " start"));
    p->plan.gang.pool = "pool";
    p->plan.gang.project_id = "other";
    assert_null(strstr(run(p, "project", ""), " start"));
    p->plan.gang.project_id = "demo";
    assert_contains(run(p, "same", ""), WARM);
}

static void a_replica_on_its_way_outlives_the_server(void **state)
{
    struct pool *p = warm_pool(state);
    pid_t standby = standby_of(p);
    kill(standby, SIGSTOP);
    start(p, "g", COUNT_RUN);
    gang_rig_restart(p->rig);
    p->rig->executor->keep_warm(p->rig->executor, NULL, 0, NULL);
    start(p, "g", COUNT_RUN);
    kill(standby, SIGCONT);
    assert_contains(finish(p, "g"), WARM);
    assert_ran_once(p);
}

static void a_replica_on_its_way_outlives_the_standby(void **state)
{
    struct pool *p = warm_pool(state);
    pid_t standby = standby_of(p);
    kill(standby, SIGSTOP);
    start(p, "g", COUNT_RUN);
    kill(standby, SIGKILL);
    assert_int_equal(gang_rig_await_end(p->rig, "g").phase, REPLICA_ABSENT);
    assert_contains(run(p, "g", COUNT_RUN), COLD);
    assert_ran_once(p);
}

static void a_warm_replica_is_stopped_or_lost_like_any_other(void **state)
{
    struct pool *p = warm_pool(state);
    const char *code = "import signal, time\n"
                       "signal.signal(signal.SIGTERM, lambda *_: exit('saved'))\n"
                       "print('ready'); time.sleep(1000)";
    start(p, "stopped", code);
    gang_rig_await_line(p->rig, "stopped", "out: ready");
    p->plan.generation++; /* which ends standbys, and no replica */
    keep_until(p, is_warm);
    struct executor *e = p->rig->executor;
    double seconds;
    assert_true(e->cpu_seconds(e, "stopped", RIG_REPLICA, &seconds));
    e->stop(e, "stopped", 100);
    assert_int_equal(gang_rig_await_end(p->rig, "stopped").end, END_STOPPED);
    assert_contains(gang_rig_log(p->rig, "stopped"), WARM);
    assert_contains(gang_rig_log(p->rig, "stopped"), "error: saved");

    start(p, "lost", code);
    gang_rig_await_line(p->rig, "lost", "out: ready");
    kill(runner_of(p, "lost"), SIGKILL);
    assert_int_equal(gang_rig_await_end(p->rig, "lost").end, END_LOST);
    assert_contains(gang_rig_log(p->rig, "lost"), WARM);
}

static void the_memory_limit_holds(void **state)
{
    struct pool *p = warm_pool(state);
    start(p, "g", "b'x' * (700 << 20)");
    enum replica_end end = gang_rig_await_end(p->rig, "g").end;
    const char *log = gang_rig_log(p->rig, "g");
    assert_contains(log, WARM);
    assert_int_equal(end, strstr(log, "not enforced") ? END_EXITED : END_OUT_OF_MEMORY);
}

static void one_that_dies_is_reported_and_replaced(void **state)
{
    struct pool *p = warm_pool(state);
    kill(standby_of(p), SIGKILL);
    keep_until(p, has_problem);
    assert_contains(p->status.problem, "its runner");
    keep_until(p, is_warm);
    assert_false(has_problem(p));
}

static bool is_starting(const struct pool *p)
{
    return p->status.starting;
}

static bool is_resting(const struct pool *p)
{
    return !p->status.starting;
}

static void a_failed_import_is_reported_and_tried_again(void **state)
{
    struct pool *p = warm_pool(state);
    json_array_append_new(p->modules, json_string("nowhere"));
    keep_until(p, has_problem);
    assert_string_equal(p->status.problem,
                        "cannot import nowhere: ModuleNotFoundError: No module named 'nowhere'");
    keep_until(p, is_starting);
    keep_until(p, is_resting);
    assert_contains(run(p, "g", ""), COLD "no standby is waiting: cannot import nowhere");
}

static void none_outlives_the_server(void **state)
{
    struct pool *p = warm_pool(state);
    gang_rig_restart(p->rig);
    p->plan_count = 0;
    keep_until(p, is_swept); /* which takes the folders of those alone that have ended */
    json_t *gangs = p->rig->executor->list(p->rig->executor);
    assert_int_equal(json_array_size(gangs), 0);
    json_decref(gangs);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(each_standby_serves_one_replica),
        POOL_TEST(other_sizes_pools_and_projects_take_none),
        POOL_TEST(a_replica_on_its_way_outlives_the_server),
        POOL_TEST(a_replica_on_its_way_outlives_the_standby),
        POOL_TEST(a_warm_replica_is_stopped_or_lost_like_any_other),
        POOL_TEST(the_memory_limit_holds),
        POOL_TEST(one_that_dies_is_reported_and_replaced),
        POOL_TEST(a_failed_import_is_reported_and_tried_again),
        POOL_TEST(none_outlives_the_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
