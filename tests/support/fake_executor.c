#include "support/fake_executor.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "support/scratch.h"

#define MAX_GANGS 32
#define MAX_REPLICAS 4

struct fake_replica {
    char name[32];
    struct replica_status status;
    struct buf log;
    double cpu_seconds;
};

struct fake_gang {
    char id[80];
    struct fake_facts facts;
    bool has_changed, was_removed;
    struct fake_replica replicas[MAX_REPLICAS];
};

struct fake {
    struct executor executor;
    pthread_mutex_t lock;
    struct fake_gang gangs[MAX_GANGS];
    size_t gang_count, breaches, fail_after;
    enum err_code start_failure;
    bool ignores_stops, is_sandboxed;
};

static struct fake *lock(struct executor *e)
{
    struct fake *f = (struct fake *)e;
    pthread_mutex_lock(&f->lock);
    return f;
}

static void unlock(struct fake *f)
{
    pthread_mutex_unlock(&f->lock);
}

static struct fake_gang *gang_of(struct fake *f, const char *id)
{
    for (size_t i = 0; i < f->gang_count; i++)
        if (strcmp(f->gangs[i].id, id) == 0)
            return &f->gangs[i];
    assert(f->gang_count < MAX_GANGS);
    struct fake_gang *gang = &f->gangs[f->gang_count++];
    snprintf(gang->id, sizeof gang->id, "%s", id);
    for (size_t i = 0; i < MAX_REPLICAS; i++)
        gang->replicas[i].log = BUF_WITH_LIMIT(64 * MIB);
    return gang;
}

static struct fake_replica *replica_of(struct fake_gang *gang, const char *name)
{
    for (size_t i = 0; i < gang->facts.started; i++)
        if (strcmp(gang->replicas[i].name, name) == 0)
            return &gang->replicas[i];
    return NULL;
}

static void touch(struct fake *f, struct fake_gang *gang)
{
    gang->has_changed = true;
    eventfd_write(f->executor.change_fd, 1);
}

static bool is_alive(const struct fake_replica *r)
{
    return r->status.phase == REPLICA_PREPARING || r->status.phase == REPLICA_RUNNING;
}

static void run_next_replica(struct fake_gang *gang, const char *name)
{
    assert(gang->facts.started < MAX_REPLICAS);
    struct fake_replica *r = &gang->replicas[gang->facts.started++];
    snprintf(r->name, sizeof r->name, "%s", name);
    r->status = (struct replica_status){REPLICA_RUNNING, .start_time_us = timestamp_now()};
    gang->facts.exists = true;
}

static struct capacity capacity(struct executor *e)
{
    return (struct capacity){4, 16 * GIB, ((struct fake *)e)->is_sandboxed};
}

static bool check(struct executor *e, const struct replica_plan *replica, struct err *err)
{
    return true;
}

static bool make_folder(struct executor *e, const char *gang, struct path *folder, struct err *err)
{
    *folder = scratch_path(gang);
    return folder_create(folder->text, err);
}

static bool start(struct executor *e, const struct gang_plan *plan, struct err *err)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, plan->id);
    f->breaches += gang->was_removed;
    gang->facts.start_calls++;
    gang->facts.exists = true;
    bool ok = true;
    while (ok && gang->facts.started < plan->replica_count && !gang->facts.stop_calls) {
        ok = !f->start_failure || gang->facts.started < f->fail_after ||
             err_set(err, f->start_failure, "the fake refuses");
        if (ok) {
            run_next_replica(gang, plan->replicas[gang->facts.started].name);
            touch(f, gang);
        }
    }
    unlock(f);
    return ok;
}

static void status(struct executor *e, const char *gang, const char *name,
                   struct replica_status *out)
{
    struct fake *f = lock(e);
    const struct fake_replica *r = replica_of(gang_of(f, gang), name);
    *out = r ? r->status : (struct replica_status){REPLICA_ABSENT};
    unlock(f);
}

static void read_log(struct executor *e, const char *id, const char *name, uint64_t *offset,
                     size_t most_bytes, log_visitor *visit, void *context)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, id);
    const struct fake_replica *r = replica_of(gang, name);
    for (uint64_t limit = *offset + most_bytes; r && *offset < MIN(limit, r->log.size);) {
        struct slice rest = slice_from(buf_slice(&r->log), *offset);
        struct slice line = slice_take_until(&rest, '\n');
        visit(context, STREAM_OUT, timestamp_now(), line);
        *offset += line.size + 1;
        gang->facts.lines_read++;
    }
    unlock(f);
}

static json_t *nothing_known(struct executor *e, const char *gang, const char *replica)
{
    return NULL;
}

static struct path address(struct executor *e, const char *gang, const char *replica)
{
    return scratch_path(path_format("%s.%s.socket", gang, replica).text);
}

static bool cpu_seconds(struct executor *e, const char *gang, const char *name, double *seconds)
{
    struct fake *f = lock(e);
    const struct fake_replica *r = replica_of(gang_of(f, gang), name);
    bool is_known = r && is_alive(r);
    *seconds = is_known ? r->cpu_seconds : 0;
    unlock(f);
    return is_known;
}

static void stop(struct executor *e, const char *id, double grace_seconds)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, id);
    gang->facts.stop_calls++;
    for (struct fake_replica *r = gang->replicas; r < gang->replicas + MAX_REPLICAS; r++) {
        if (is_alive(r) && !f->ignores_stops) {
            r->status.phase = REPLICA_ENDED;
            r->status.end = END_STOPPED;
            touch(f, gang);
        }
    }
    unlock(f);
}

static void remove_gang(struct executor *e, const char *id)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, id);
    for (size_t i = 0; i < MAX_REPLICAS; i++)
        f->breaches += is_alive(&gang->replicas[i]);
    gang->facts.exists = false;
    gang->was_removed = true;
    unlock(f);
}

static json_t *list(struct executor *e)
{
    struct fake *f = lock(e);
    json_t *ids = json_array();
    for (size_t i = 0; i < f->gang_count; i++)
        if (f->gangs[i].facts.exists)
            json_array_append_new(ids, json_string(f->gangs[i].id));
    unlock(f);
    return ids;
}

static const char *next_change(struct executor *e)
{
    struct fake *f = lock(e);
    eventfd_read(e->change_fd, &(eventfd_t){0});
    const char *id = NULL;
    for (size_t i = 0; i < f->gang_count && !id; i++) {
        id = f->gangs[i].has_changed ? f->gangs[i].id : NULL;
        f->gangs[i].has_changed = false;
    }
    unlock(f);
    return id;
}

static void release(struct executor *e)
{
    struct fake *f = (struct fake *)e;
    for (size_t i = 0; i < f->gang_count * MAX_REPLICAS; i++)
        buf_fini(&f->gangs[i / MAX_REPLICAS].replicas[i % MAX_REPLICAS].log);
    pthread_mutex_destroy(&f->lock);
    close(e->change_fd);
    free(f);
}

struct executor *fake_executor_new(void)
{
    struct fake *f = NEW(struct fake);
    f->executor = (struct executor){
        .free = release,
        .capacity = capacity,
        .check = check,
        .make_folder = make_folder,
        .start = start,
        .status = status,
        .read_log = read_log,
        .packages = nothing_known,
        .pin = nothing_known,
        .address = address,
        .cpu_seconds = cpu_seconds,
        .stop = stop,
        .remove = remove_gang,
        .list = list,
        .change_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .next_change = next_change,
    };
    f->is_sandboxed = true;
    pthread_mutex_init(&f->lock, NULL);
    return &f->executor;
}

void fake_set_sandboxed(struct executor *e, bool is_sandboxed)
{
    ((struct fake *)e)->is_sandboxed = is_sandboxed;
}

void fake_fail_starts(struct executor *e, enum err_code code, size_t after_replicas)
{
    struct fake *f = lock(e);
    f->start_failure = code;
    f->fail_after = after_replicas;
    unlock(f);
}

void fake_ignore_stops(struct executor *e, bool ignores)
{
    struct fake *f = lock(e);
    f->ignores_stops = ignores;
    unlock(f);
}

void fake_add_gang(struct executor *e, const char *gang)
{
    struct fake *f = lock(e);
    run_next_replica(gang_of(f, gang), "only");
    unlock(f);
}

void fake_set_status(struct executor *e, const char *id, size_t replica,
                     struct replica_status status)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, id);
    status.start_time_us = gang->replicas[replica].status.start_time_us;
    gang->replicas[replica].status = status;
    touch(f, gang);
    unlock(f);
}

void fake_use_cpu(struct executor *e, const char *gang, size_t replica, double seconds)
{
    struct fake *f = lock(e);
    gang_of(f, gang)->replicas[replica].cpu_seconds += seconds;
    unlock(f);
}

void fake_print(struct executor *e, const char *id, size_t replica, const char *line)
{
    struct fake *f = lock(e);
    struct fake_gang *gang = gang_of(f, id);
    buf_printf(&gang->replicas[replica].log, "%s\n", line);
    touch(f, gang);
    unlock(f);
}

struct fake_facts fake_facts(struct executor *e, const char *gang)
{
    struct fake *f = lock(e);
    struct fake_facts facts = gang_of(f, gang)->facts;
    unlock(f);
    return facts;
}

size_t fake_breaches(struct executor *e)
{
    struct fake *f = lock(e);
    size_t count = f->breaches;
    unlock(f);
    return count;
}
