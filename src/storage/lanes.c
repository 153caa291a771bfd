#include "storage/lanes.h"

#include <time.h>

#include "base/thread.h"
#include "storage/places.h"

#define MAX_PART_BYTES (5 * GIB + KIB)
#define LOOK_UP_EVERY_NS 100000000

struct lanes {
    struct store store;
    const struct lane_work *work;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t next, end, turn; /* parts */
    size_t running;
    atomic_bool has_failed;
    struct err err;
};

/* With the lock. */
static void fail(struct lanes *all, const struct err *err)
{
    if (!all->has_failed)
        all->err = *err;
    all->has_failed = true;
    pthread_cond_broadcast(&all->changed);
}

static bool take_part(struct lane *lane)
{
    struct lanes *all = lane->all;
    pthread_mutex_lock(&all->lock);
    bool has_one = !all->has_failed && all->next < all->end;
    if (has_one)
        lane->part = all->next++;
    pthread_mutex_unlock(&all->lock);
    return has_one;
}

static bool move_parts(struct lanes *all, struct err *err)
{
    struct place_link c;
    if (!place_connect(&c, &all->store, all->work->name, err))
        return false;
    struct lane lane = {&c.store, .bytes = BUF_WITH_LIMIT(MAX_PART_BYTES), .all = all};
    bool ok = true;
    while (ok && take_part(&lane))
        ok = all->work->move(all->work->context, &lane, err);
    buf_fini(&lane.bytes);
    place_disconnect(&c);
    return ok;
}

static void *run_lane(void *argument)
{
    struct lanes *all = argument;
    struct err err;
    bool ok = move_parts(all, &err);
    pthread_mutex_lock(&all->lock);
    if (!ok)
        fail(all, &err);
    all->running--;
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

bool lane_await_turn(struct lane *lane, struct err *err)
{
    struct lanes *all = lane->all;
    pthread_mutex_lock(&all->lock);
    while (!all->has_failed && all->turn != lane->part)
        pthread_cond_wait(&all->changed, &all->lock);
    pthread_mutex_unlock(&all->lock);
    return driver_check_wanted(lane->store, err);
}

void lane_pass_turn(struct lane *lane, bool is_last)
{
    struct lanes *all = lane->all;
    pthread_mutex_lock(&all->lock);
    all->turn++;
    if (is_last)
        all->end = 0;
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->lock);
}

/* With the lock. The lanes watch only their own flag, so the caller's is passed on to them. */
static void supervise(struct lanes *all, const struct store *s)
{
    while (all->running) {
        struct err err;
        if (!driver_check_wanted(s, &err))
            fail(all, &err);
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += LOOK_UP_EVERY_NS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&all->changed, &all->lock, &until);
    }
}

bool lanes_run(const struct store *s, const struct lane_work *work, struct err *err)
{
    struct lanes all = {*s, work, PTHREAD_MUTEX_INITIALIZER, .end = work->parts};
    all.store.is_abandoned = &all.has_failed;
    thread_init_condition(&all.changed);
    pthread_t threads[LANES_MAX];
    size_t count = 0, wanted = MIN(MIN(work->lanes, LANES_MAX), work->parts);

    pthread_mutex_lock(&all.lock);
    while (count < wanted && thread_start(&threads[count], "lane", run_lane, &all, err))
        all.running = ++count;
    if (wanted && !count)
        fail(&all, err);
    supervise(&all, s);
    pthread_mutex_unlock(&all.lock);

    while (count)
        pthread_join(threads[--count], NULL);
    pthread_cond_destroy(&all.changed);
    pthread_mutex_destroy(&all.lock);
    if (all.has_failed)
        *err = all.err;
    return !all.has_failed;
}
