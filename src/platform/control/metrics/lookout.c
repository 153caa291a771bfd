/* The thread that looks at jobs' event files. It polls, since buckets may lie on NFS, where no
 * change is announced. The control loop only tells it that jobs may have started or ended. */
#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"
#include "platform/control/metrics/job_metrics.h"
#include "platform/control/metrics/trawl.h"

#define LOOK_EVERY_SECONDS 1.0
#define REST_RATIO 100 /* of the pause after a round to the CPU time that it took */
#define LONGEST_REST_SECONDS 10.0
#define TURN_SECONDS 0.1   /* that one job's backlog keeps the others waiting */
#define HOSTED_LOOKS 5     /* a bucket in S3 or Google is looked at in one of so many rounds */
#define QUIET_SECONDS 60.0 /* between two warnings */

#define SELECT_SOURCES "SELECT workload, since, number, p.id, owner, uri, tensorboard, is_owed "
#define WITH_PROJECTS "CROSS JOIN projects p ON number = project "

struct lookout {
    const struct yard *yard;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_news;
    atomic_bool is_stopping;

    /* The thread's own, by clock_seconds. */
    double next_look, quiet_until;
    unsigned look_count;
};

struct round {
    struct arena arena;
    struct entry {
        struct event_source source;
        bool is_owed;
        struct entry *next;
    } * first;
    bool has_running, has_backlog;
};

static void add_entries(struct round *r, struct cursor c)
{
    while (cursor_next(&c)) {
        struct entry *e = arena_alloc(&r->arena, sizeof *e);
        e->source = (struct event_source){
            .workload = cursor_int(&c, 0),
            .since_us = cursor_int(&c, 1),
            .project.number = cursor_int(&c, 2),
            .job = arena_copy(&r->arena, cursor_bytes(&c, 4)).data,
            .uri = arena_copy(&r->arena, cursor_bytes(&c, 5)).data,
            .tensorboard = arena_copy(&r->arena, cursor_bytes(&c, 6)).data,
        };
        snprintf(e->source.project.id, sizeof e->source.project.id, "%s", cursor_text(&c, 3));
        e->is_owed = cursor_int(&c, 7);
        e->next = r->first;
        r->first = e;
    }
}

/* Jobs that have ended are looked at whenever there is news, and running ones when it is time. */
static bool plan_round(struct lookout *w, struct round *r, bool is_time, struct err *err)
{
    struct txn *t = db_begin_read(w->yard->site.db);
    struct cursor running =
        sql_query(t, SELECT_SOURCES "FROM workloads w INDEXED BY workloads_active CROSS JOIN "
                                    "event_sources ON workload = w.id " WITH_PROJECTS
                                    "WHERE phase = 'active'");
    if (is_time)
        add_entries(r, running);
    r->has_running = is_time ? r->first != NULL : cursor_next(&running);
    add_entries(r, sql_query(t, SELECT_SOURCES
                             "FROM event_sources INDEXED BY event_sources_owed "
                             "CROSS JOIN workloads w ON workload = w.id " WITH_PROJECTS
                             "WHERE is_owed"));
    return db_end(t, true, err);
}

/* Each look at a store takes requests, which are slow and may be paid for. */
static bool can_wait(const struct lookout *w, const struct entry *e)
{
    struct slice rest = slice_of(e->source.uri);
    slice_take_prefix(&rest, SLICE("gs://"));
    const struct backing *backing =
        backings_find(buckets_backings(w->yard->site.buckets), slice_take_until(&rest, '/'));
    return !e->is_owed && backing && backing->services && w->look_count % HOSTED_LOOKS;
}

static bool look(struct lookout *w, struct round *r, const struct entry *e, struct err *err)
{
    bool is_drained;
    if (!trawl(w->yard, &e->source, clock_seconds() + TURN_SECONDS, &is_drained, err))
        return false;
    r->has_backlog |= !is_drained;
    if (!is_drained || !e->is_owed)
        return true;
    struct txn *t = db_begin_write(w->yard->site.db);
    struct sql_value workload = sql_int(e->source.workload);
    sql_run(t, "UPDATE event_sources SET is_owed = 0 WHERE workload = ?", workload);
    sql_run(t, "DELETE FROM event_files WHERE workload = ?", workload);
    sql_run(t, "DELETE FROM event_tags WHERE workload = ?", workload);
    return db_end(t, true, err);
}

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* Returns when the next round is due, unless there is news before. */
static double make_round(struct lookout *w)
{
    struct round r = {0};
    struct err err;
    bool is_time = clock_seconds() >= w->next_look;
    double cpu_before = cpu_seconds();
    bool ok = plan_round(w, &r, is_time, &err);
    for (const struct entry *e = r.first; e && !w->is_stopping; e = e->next)
        ok &= can_wait(w, e) || look(w, &r, e, &err);
    w->look_count += is_time;
    arena_fini(&r.arena);

    double now = clock_seconds(), rest = REST_RATIO * (cpu_seconds() - cpu_before);
    if (!ok && now >= w->quiet_until) {
        w->quiet_until = now + QUIET_SECONDS;
        log_warning("jobs' metrics are held up, and will be tried again: %s", err.message);
    }
    if (ok && r.has_backlog)
        w->next_look = now;
    else if (is_time)
        w->next_look = now + CLAMP(rest, LOOK_EVERY_SECONDS, LONGEST_REST_SECONDS);
    return !ok || r.has_backlog || r.has_running ? w->next_look : INFINITY;
}

static void wait_for_news(struct lookout *w, double due)
{
    double whole = isfinite(due) ? floor(due) : 0, fraction = isfinite(due) ? due - whole : 0;
    struct timespec until = {(time_t)whole, (long)(fraction * 1e9)};
    pthread_mutex_lock(&w->lock);
    for (int result = 0; !w->has_news && result == 0;)
        result = isfinite(due) ? pthread_cond_timedwait(&w->changed, &w->lock, &until)
                               : pthread_cond_wait(&w->changed, &w->lock);
    w->has_news = false;
    pthread_mutex_unlock(&w->lock);
}

static void *run(void *argument)
{
    struct lookout *w = argument;
    while (!w->is_stopping)
        wait_for_news(w, make_round(w));
    return NULL;
}

static void tell(struct lookout *w)
{
    pthread_mutex_lock(&w->lock);
    w->has_news = true;
    pthread_cond_signal(&w->changed);
    pthread_mutex_unlock(&w->lock);
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    tell(state);
    return true;
}

static void release(struct lookout *w)
{
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->lock);
    free(w);
}

static void *start(const struct yard *yard, struct err *err)
{
    struct lookout *w = NEW(struct lookout);
    w->yard = yard;
    pthread_mutex_init(&w->lock, NULL);
    thread_init_condition(&w->changed);
    if (thread_start(&w->thread, "metrics", run, w, err))
        return w;
    release(w);
    return NULL;
}

static void stop(void *state)
{
    struct lookout *w = state;
    w->is_stopping = true;
    tell(w);
    pthread_join(w->thread, NULL);
    release(w);
}

const struct reconciler job_metrics_reconciler = {"jobs' metrics", step, start, stop};
