/* amount.h: so much of each thing that work can run short of. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define MAX_ACCELERATOR_KINDS 8
#define UNLIMITED (INT64_MAX / 4) /* which leaves room for sums */

enum dimension {
    DIM_JOBS,
    DIM_REPLICAS, /* of deployed models */
    DIM_MILLICPUS,
    DIM_MEMORY_BYTES,
    DIM_SERVING_MILLICPUS, /* the site alone counts these two apart from the last two */
    DIM_SERVING_MEMORY_BYTES,
    DIM_ACCELERATORS, /* the site's first kind; the others follow */
    DIM_COUNT = DIM_ACCELERATORS + MAX_ACCELERATOR_KINDS,
};

struct amount {
    int64_t of[DIM_COUNT];
};

#define EACH_DIMENSION(d) for (enum dimension d = 0; (d) < DIM_COUNT; (d)++)

static inline struct amount amount_unlimited(void)
{
    struct amount all;
    EACH_DIMENSION(d)
        all.of[d] = UNLIMITED;
    return all;
}

static inline void amount_add(struct amount *sum, const struct amount *part, int64_t times)
{
    EACH_DIMENSION(d)
        sum->of[d] += times * part->of[d];
}

static inline struct amount amount_minus(struct amount a, const struct amount *b)
{
    amount_add(&a, b, -1);
    return a;
}

/* By how much `a` exceeds `b`, wherever it does. */
static inline struct amount amount_excess(struct amount a, const struct amount *b)
{
    EACH_DIMENSION(d)
        a.of[d] = MAX(a.of[d] - b->of[d], 0);
    return a;
}

/* The first dimension in which `need` asks for something, and for more than `room`; or DIM_COUNT.
 */
static inline enum dimension amount_first_lack(const struct amount *need, struct amount room)
{
    EACH_DIMENSION(d)
        if (need->of[d] > 0 && need->of[d] > room.of[d])
            return d;
    return DIM_COUNT;
}

static inline bool amount_fits(const struct amount *need, struct amount room)
{
    return amount_first_lack(need, room) == DIM_COUNT;
}

static inline bool amount_is_zero(const struct amount *a)
{
    return amount_fits(a, (struct amount){0});
}
