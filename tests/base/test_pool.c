/* The shares write to plain memory, so ThreadSanitizer checks the pool's ordering. */
#include "base/pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "support/test.h"

#define THREADS 4

struct tally {
    size_t input;
    size_t totals[THREADS];
};

static void add_input(void *context, size_t share, size_t share_count)
{
    struct tally *tally = context;
    tally->totals[share] += tally->input * share_count;
}

static struct pool *new_pool(size_t threads)
{
    struct err err;
    struct pool *pool = pool_new(threads, &err);
    assert_ok(pool);
    return pool;
}

static void test_each_share_runs_exactly_once(void **state)
{
    struct pool *pool = new_pool(THREADS);
    struct tally tally = {0}, expected = {0};
    for (size_t round = 1; round <= 20000; round++) {
        size_t share_count = 1 + round % THREADS;
        tally.input = expected.input = round;
        pool_run(pool, share_count, add_input, &tally);
        for (size_t share = 0; share < share_count; share++)
            add_input(&expected, share, share_count);
        assert_memory_equal(&tally, &expected, sizeof tally);
    }
    pool_free(pool);
}

struct meeting {
    atomic_size_t arrived;
    struct tally tally;
};

/* No share ends until all have begun, so the caller can take none over. */
static void meet(void *context, size_t share, size_t share_count)
{
    struct meeting *meeting = context;
    atomic_fetch_add_explicit(&meeting->arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit(&meeting->arrived, memory_order_relaxed) < share_count)
        sched_yield();
    add_input(&meeting->tally, share, share_count);
}

static void test_workers_wake_and_run_at_once(void **state)
{
    struct pool *pool = new_pool(THREADS);
    for (size_t round = 1; round <= 30; round++) {
        struct meeting meeting = {.tally.input = round};
        pool_run(pool, THREADS, meet, &meeting);
        for (size_t share = 0; share < THREADS; share++)
            assert_int_equal(meeting.tally.totals[share], round * THREADS);
        /* Pauses on both sides of the moment when the workers fall asleep. */
        nanosleep(&(struct timespec){.tv_nsec = (long)round * 200000}, NULL);
    }
    pool_free(pool);
}

static void test_a_pool_can_be_freed_before_it_has_worked(void **state)
{
    for (size_t threads = 0; threads < 8; threads++) {
        struct pool *pool = new_pool(threads);
        assert_int_equal(pool_size(pool), MAX(threads, 1));
        pool_free(pool);
    }
}

static void check_shares(size_t total, size_t grain, size_t share_count)
{
    size_t covered = 0;
    for (size_t share = 0; share < share_count; share++) {
        struct range range = range_share(total, grain, share, share_count);
        assert_int_equal(range.begin, covered);
        assert_true(range.end == total || range.end % grain == 0);
        assert_in_range(range.end - range.begin, 0, ROUND_UP(DIV_CEIL(total, share_count), grain));
        covered = range.end;
    }
    assert_int_equal(covered, total);
}

static void test_shares_cover_a_range_evenly(void **state)
{
    for (size_t total = 0; total < 100; total++)
        for (size_t grain = 1; grain <= 16; grain *= 4)
            for (size_t share_count = 1; share_count < 8; share_count++)
                check_shares(total, grain, share_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_share_runs_exactly_once),
        cmocka_unit_test(test_workers_wake_and_run_at_once),
        cmocka_unit_test(test_a_pool_can_be_freed_before_it_has_worked),
        cmocka_unit_test(test_shares_cover_a_range_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
