#include "support/gang_rig.h"

#include <poll.h>
#include <stdio.h>

#include "base/mem.h"
#include "support/scratch.h"

#define PATIENCE_MS 120000

static void check(bool ok, const char *why)
{
    if (!ok) {
        fprintf(stderr, "%s\n", why);
        abort();
    }
}

struct gang_rig *gang_rig_new(enum runtime_choice runtime, const char *config)
{
    struct gang_rig *rig = NEW(struct gang_rig);
    rig->home = scratch_path("home");
    rig->gangs = path_join(rig->home.text, "gangs");
    rig->cache = path_join(rig->home.text, "cache");
    rig->buckets = path_join(rig->home.text, "buckets");
    rig->project = path_join(rig->buckets.text, "demo");
    rig->config = json_loads(config, 0, NULL);
    rig->log = BUF_WITH_LIMIT(64 * MIB);
    rig->settings = (struct local_settings){
        .gangs_folder = rig->gangs.text,
        .cache_folder = rig->cache.text,
        .home_folder = rig->home.text,
        .buckets_folder = rig->buckets.text,
        .runtime = runtime,
        .images = json_object_get(rig->config, "images"),
        .python = json_object_get(rig->config, "python"),
        .sandbox = json_object_get(rig->config, "sandbox"),
    };
    struct err err;
    check(rig->config, config);
    check(folder_create(path_join(rig->project.text, "bucket").text, &err), err.message);
    gang_rig_restart(rig);
    return rig;
}

void gang_rig_restart(struct gang_rig *rig)
{
    struct err err;
    if (rig->executor)
        rig->executor->free(rig->executor);
    rig->executor = local_executor_new(&rig->settings, &err);
    check(rig->executor, err.message);
}

void gang_rig_free(struct gang_rig *rig)
{
    struct executor *e = rig->executor;
    json_t *gangs = e->list(e);
    for (size_t i = 0; i < json_array_size(gangs); i++) {
        const char *gang = json_string_value(json_array_get(gangs, i));
        e->stop(e, gang, 0);
        gang_rig_await_end(rig, gang);
        e->remove(e, gang);
    }
    json_decref(gangs);
    e->free(e);
    json_decref(rig->config);
    buf_fini(&rig->log);
    free(rig);
    scratch_remove("home");
}

void gang_rig_start(struct gang_rig *rig, const char *gang, struct replica_plan replica)
{
    replica.name = RIG_REPLICA;
    replica.image = replica.image ? replica.image : "trainyard";
    struct gang_plan plan = {gang, "demo", rig->project.text, &replica, 1};
    struct err err;
    check(rig->executor->start(rig->executor, &plan, &err), err.message);
}

void gang_rig_start_script(struct gang_rig *rig, const char *gang, struct replica_plan replica,
                           const char *script)
{
    json_t *command = json_pack("[s, s, s]", "sh", "-ec", script);
    replica.command = command;
    gang_rig_start(rig, gang, replica);
    json_decref(command);
}

static void await_change(struct gang_rig *rig, const char *gang)
{
    struct executor *e = rig->executor;
    for (bool is_named = false; !is_named;) {
        if (poll(&(struct pollfd){e->change_fd, POLLIN}, 1, PATIENCE_MS) != 1)
            check(false, gang_rig_log(rig, gang));
        for (const char *changed; (changed = e->next_change(e));)
            is_named |= strcmp(changed, gang) == 0;
    }
}

struct replica_status gang_rig_await_end(struct gang_rig *rig, const char *gang)
{
    for (struct replica_status status;; await_change(rig, gang)) {
        rig->executor->status(rig->executor, gang, RIG_REPLICA, &status);
        if (status.phase == REPLICA_ENDED || status.phase == REPLICA_ABSENT)
            return status;
    }
}

void gang_rig_await_line(struct gang_rig *rig, const char *gang, const char *words)
{
    for (struct replica_status status;; await_change(rig, gang)) {
        rig->executor->status(rig->executor, gang, RIG_REPLICA, &status);
        if (strstr(gang_rig_log(rig, gang), words))
            return;
        check(status.phase != REPLICA_ENDED, buf_string(&rig->log));
    }
}

static void add_line(void *log, enum log_stream stream, int64_t time_us, struct slice line)
{
    const char *const names[] = {"out", "error", "notice", "warning"};
    buf_printf(log, "%s: %.*s\n", names[stream], (int)line.size, line.data);
}

const char *gang_rig_log(struct gang_rig *rig, const char *gang)
{
    buf_clear(&rig->log);
    for (uint64_t offset = 0, before = 1; offset != before;) {
        before = offset;
        rig->executor->read_log(rig->executor, gang, RIG_REPLICA, &offset, 1, add_line, &rig->log);
    }
    return buf_string(&rig->log);
}

const char *gang_rig_run(struct gang_rig *rig, const char *gang, const char *script)
{
    gang_rig_start_script(rig, gang, (struct replica_plan){0}, script);
    struct replica_status status = gang_rig_await_end(rig, gang);
    const char *log = gang_rig_log(rig, gang);
    check(status.end == END_EXITED && status.code == 0, log);
    return log;
}
