/* pool.h: persistent threads for fork-join work that lasts microseconds.
 *
 * pool_run cuts a job into one share for each thread, the caller included. Share i normally runs
 * on thread i, which keeps its data in that core's cache, but the caller takes over any share that
 * has not started, so a busy machine slows a job without stalling it. A share's result must
 * therefore depend on its index alone.
 *
 * Threads: one caller at a time. Workers inherit the floating-point mode of the thread that made
 * the pool, and sleep after a millisecond without work. */
#pragma once
#include <stddef.h>

#include "base/err.h"

#define POOL_MAX_THREADS 256

struct pool;
typedef void pool_job(void *context, size_t share, size_t share_count);

MUST_USE struct pool *pool_new(size_t threads, struct err *err);
void pool_free(struct pool *pool); /* accepts NULL */

size_t pool_size(const struct pool *pool);

/* Runs shares 0 to share_count - 1, at most pool_size of them, and returns when all are done. */
void pool_run(struct pool *pool, size_t share_count, pool_job *job, void *context);

struct range {
    size_t begin, end;
};

/* One of `share_count` nearly equal parts of [0, total), cut at multiples of `grain`. */
static inline struct range range_share(size_t total, size_t grain, size_t share, size_t share_count)
{
    size_t grains = DIV_CEIL(total, grain);
    return (struct range){MIN(grains * share / share_count * grain, total),
                          MIN(grains * (share + 1) / share_count * grain, total)};
}
