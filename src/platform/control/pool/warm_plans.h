/* warm_plans.h: what the executor is to keep warm for all the pools that are up.
 *
 * Threads: the control loop only. */
#pragma once
#include "platform/control/pool/record.h"

/* An image of a pool. It has a plan for each size of the pool's machines. */
struct warm_image {
    int64_t pool;
    const char *image;
    size_t first_plan, plan_count;
    bool is_barred; /* from the standbys that it wants, as its project is cut off the network */
};

/* Start from zeros. */
struct warm_plans {
    struct warm_plan *plans;
    size_t count;
    struct warm_image *images;
    size_t image_count;

    struct arena arena;
    json_t *held; /* an array of the JSON that the plans point into */
};

MUST_USE bool warm_plans_load(const struct yard *yard, struct txn *t, struct warm_plans *all,
                              struct err *err);
void warm_plans_fini(struct warm_plans *all); /* leaves it zeroed */
