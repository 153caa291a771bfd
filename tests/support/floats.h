/* floats.h: arrays of floats, and back ends to run over them, for cmocka tests. */
#pragma once
#include <math.h>

#include "base/mem.h"
#include "base/rng.h"
#include "engine/nn/cpu/cpu.h"
#include "support/test.h"

/* A NaN is near nothing. */
#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, #actual, __LINE__)

static inline void check_near(double actual, double expected, double tolerance, const char *what,
                              int line)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_with("line %d: %s is %.9g, not %.9g", line, what, actual, expected);
}

/* Uniform in [-1, 1), in a block of exactly that size, so that ASan sees any step past its end. */
static inline float *floats_new(struct rng *rng, size_t count)
{
    float *values = NEW_ARRAY(float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * rng_uniform(rng) - 1);
    return values;
}

static inline float *floats_copy(const float *values, size_t count)
{
    return memcpy(NEW_ARRAY(float, count), values, count * sizeof *values);
}

struct rig {
    struct pool *pool;
    struct backend *backend;
};

/* NULL kernels are this machine's default. Skips the test on a CPU that lacks the instructions. */
static inline struct rig rig_new(const char *kernels, size_t threads)
{
    struct err err;
    struct rig rig = {pool_new(threads, &err)};
    assert_ok(rig.pool);
    rig.backend = cpu_backend_new(rig.pool, kernels, &err);
    if (!rig.backend && strstr(err.message, "this CPU lacks")) {
        pool_free(rig.pool);
        skip();
    }
    assert_ok(rig.backend);
    return rig;
}

static inline void rig_free(struct rig rig)
{
    rig.backend->free(rig.backend);
    pool_free(rig.pool);
}
