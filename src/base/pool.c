#include "base/pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"

/* A worker's mailbox:
 *
 *     IDLE --caller--> POSTED --worker--> RUNNING --worker--> IDLE
 *      |                ^  \--caller takes the share over--> IDLE
 *      \--worker--> ASLEEP (the caller posts, then wakes it)
 */
enum state { IDLE, ASLEEP, POSTED, RUNNING, QUIT };

#define SPINS_BEFORE_YIELD 1024
#define IDLE_SECONDS_BEFORE_SLEEP 1e-3

/* One cache line, so that posting a share costs one transfer between cores. */
struct worker {
    alignas(CACHE_LINE) atomic_uint state;
    pool_job *job;
    void *context;
    size_t share, share_count;
    pthread_t thread;
};

struct pool {
    size_t size;
    struct worker workers[]; /* the caller is thread 0, and leaves workers[0] unused */
};

/* One turn of a wait loop. Returns true once it has begun to offer the core to other threads. */
static bool spin(unsigned *turns)
{
    if (++*turns > SPINS_BEFORE_YIELD) {
        sched_yield();
        return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return false;
}

static bool change_state(struct worker *w, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&w->state, &from, to);
}

static void post(struct worker *w, enum state state)
{
    if (atomic_exchange(&w->state, state) == ASLEEP)
        syscall(SYS_futex, &w->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Returns false when told to quit. */
static bool claim_share(struct worker *w)
{
    double idle_since = 0;
    for (unsigned turns = 0;;) {
        unsigned state = atomic_load(&w->state);
        if (state == QUIT)
            return false;
        if (state == POSTED && change_state(w, POSTED, RUNNING))
            return true;
        if (state == ASLEEP) {
            syscall(SYS_futex, &w->state, FUTEX_WAIT_PRIVATE, ASLEEP, NULL, NULL, 0);
            turns = 0;
            idle_since = 0;
        } else if (spin(&turns)) {
            if (idle_since == 0)
                idle_since = clock_seconds();
            else if (clock_seconds() - idle_since > IDLE_SECONDS_BEFORE_SLEEP)
                change_state(w, IDLE, ASLEEP);
        }
    }
}

static void *work(void *argument)
{
    struct worker *w = argument;
    while (claim_share(w)) {
        w->job(w->context, w->share, w->share_count);
        atomic_store_explicit(&w->state, IDLE, memory_order_release);
    }
    return NULL;
}

struct pool *pool_new(size_t threads, struct err *err)
{
    threads = CLAMP(threads, 1, POOL_MAX_THREADS);
    struct pool *pool =
        mem_large(1, sizeof *pool + threads * sizeof(struct worker), "the thread pool", err);
    if (!pool)
        return NULL;
    for (pool->size = 1; pool->size < threads; pool->size++) {
        struct worker *w = &pool->workers[pool->size];
        w->share = pool->size;
        if (!thread_start(&w->thread, "pool", work, w, err)) {
            pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    for (size_t i = 1; i < pool->size; i++) {
        post(&pool->workers[i], QUIT);
        pthread_join(pool->workers[i].thread, NULL);
    }
    free(pool);
}

size_t pool_size(const struct pool *pool)
{
    return pool->size;
}

void pool_run(struct pool *pool, size_t share_count, pool_job *job, void *context)
{
    for (size_t i = 1; i < share_count; i++) {
        struct worker *w = &pool->workers[i];
        w->job = job;
        w->context = context;
        w->share_count = share_count;
        post(w, POSTED);
    }
    job(context, 0, share_count);

    for (size_t i = 1; i < share_count; i++) {
        struct worker *w = &pool->workers[i];
        if (atomic_load(&w->state) == POSTED && change_state(w, POSTED, IDLE))
            job(context, i, share_count);
    }
    unsigned turns = 0;
    for (size_t i = 1; i < share_count; i++)
        while (atomic_load(&pool->workers[i].state) == RUNNING)
            spin(&turns);
}
