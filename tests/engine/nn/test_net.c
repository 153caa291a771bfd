/* Whole training steps of a wide and deep net, large enough for every operation to be shared out,
 * under ThreadSanitizer too. */
#include "engine/nn/net.h"

#include <pthread.h>

#include "engine/nn/optimiser.h"
#include "support/allocations.h"
#include "support/floats.h"

enum { ROWS = 131, INPUTS = 23, SLOTS = 9, IDS_A_SLOT = 70, CLASSES = 5, STEPS = 8 };

struct outcome {
    float *weights;
    size_t weight_count;
    double first_loss, last_loss;
    size_t allocations;
};

static struct graph wide_deep_graph(void)
{
    struct graph g = {0};
    struct embedding_spec deep = {"deep", SLOTS * IDS_A_SLOT, 13, 0, SLOTS, false, 0.1F};
    struct embedding_spec wide = {"wide", SLOTS * IDS_A_SLOT, CLASSES, 0, SLOTS, true};
    size_t x = graph_input(&g, INPUTS);
    x = graph_concat(&g, x, graph_embedding(&g, deep));
    x = graph_dropout(&g, graph_dense(&g, x, (struct dense_spec){"first", 37, true, 1}), 0.1F);
    x = graph_dense(&g, x, (struct dense_spec){"second", 35, true, 1});
    x = graph_dense(&g, x, (struct dense_spec){"output", CLASSES, false, 0.2F});
    graph_add(&g, x, graph_embedding(&g, wide));
    graph_finish(&g);
    return g;
}

static struct batch random_batch(void)
{
    struct err err;
    struct batch batch;
    struct rng rng = {1};
    assert_ok(batch_init(&batch, ROWS, INPUTS, SLOTS, &err));
    batch.rows = ROWS;
    for (size_t i = 0; i < ROWS * INPUTS; i++)
        batch.dense[i] = (float)(2 * rng_uniform(&rng) - 1);
    for (size_t i = 0; i < ROWS * SLOTS; i++)
        batch.ids[i] = (uint32_t)(i % SLOTS * IDS_A_SLOT + rng_below(&rng, IDS_A_SLOT));
    for (size_t i = 0; i < ROWS; i++)
        batch.targets[i] = (float)rng_below(&rng, CLASSES);
    return batch;
}

static double take_step(struct net *net, struct optimiser *opt, const struct batch *batch,
                        uint64_t step)
{
    struct loss loss = {LOSS_CROSS_ENTROPY,
                        ROWS,
                        CLASSES,
                        net_forward(net, batch, rng_mix(step)),
                        batch->targets,
                        .gradient = net_output_gradient(net),
                        .scale = 1.0F / ROWS};
    double sum = net->backend->loss(net->backend, &loss);
    net_backward(net);
    optimiser_step(opt, net, step, opt->settings.rule == UPDATE_SGD ? 0.3 : 0.01);
    return sum / ROWS;
}

static void meet(void *barrier, size_t share, size_t share_count)
{
    pthread_barrier_wait(barrier);
}

/* A sanitizer allocates as each thread starts. */
static void wait_for_workers(struct pool *pool)
{
    pthread_barrier_t barrier;
    require(pthread_barrier_init(&barrier, NULL, (unsigned)pool_size(pool)) == 0);
    pool_run(pool, pool_size(pool), meet, &barrier);
    pthread_barrier_destroy(&barrier);
}

static struct outcome train(const char *kernels, size_t threads, enum update_rule rule)
{
    struct err err;
    struct rig rig = rig_new(kernels, threads);
    struct graph g = wide_deep_graph();
    struct batch batch = random_batch();
    struct outcome outcome = {NEW_ARRAY(float, g.total_floats), g.total_floats};
    graph_init_weights(&g, outcome.weights, 1);
    struct optimiser opt;
    struct net *net = net_new(&g, rig.backend, outcome.weights, ROWS, true, &err);
    assert_ok(net &&
              optimiser_init(&opt, &g, (struct optimiser_settings){rule, 0.9F, 0.01F, 0.3F}, &err));

    wait_for_workers(rig.pool);
    size_t allocations = allocations_so_far();
    outcome.first_loss = take_step(net, &opt, &batch, 1);
    for (uint64_t step = 2; step <= STEPS; step++)
        outcome.last_loss = take_step(net, &opt, &batch, step);
    outcome.allocations = allocations_so_far() - allocations;

    optimiser_fini(&opt);
    net_free(net);
    batch_fini(&batch);
    graph_fini(&g);
    rig_free(rig);
    return outcome;
}

static void test_a_step_learns_and_allocates_nothing(void **state)
{
    for (size_t threads = 1; threads <= 3; threads++) {
        size_t before = allocations_so_far();
        struct outcome outcome = train(NULL, threads, UPDATE_ADAMW);
        assert_true(allocations_so_far() > before); /* so the counter works */
        assert_int_equal(outcome.allocations, 0);
        assert_true(outcome.last_loss < outcome.first_loss / 2);
        free(outcome.weights);
    }
}

static void test_the_same_thread_count_gives_the_same_bits(void **state)
{
    for (size_t threads = 2; threads <= 4; threads++) {
        struct outcome first = train(NULL, threads, UPDATE_ADAMW);
        struct outcome second = train(NULL, threads, UPDATE_ADAMW);
        assert_memory_equal(first.weights, second.weights, first.weight_count * sizeof(float));
        assert_true(first.last_loss == second.last_loss);
        free(first.weights);
        free(second.weights);
    }
}

/* With SGD, because Adam magnifies the rounding of a gradient that is nearly zero. */
static void test_any_kernels_and_threads_give_nearly_the_same_weights(void **state)
{
    static const struct {
        const char *kernels;
        size_t threads;
    } cases[] = {{NULL, 1}, {NULL, 2}, {NULL, 5}, {"blas", 3}};
    struct outcome expected = train("plain", 1, UPDATE_SGD);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome actual = train(cases[i].kernels, cases[i].threads, UPDATE_SGD);
        for (size_t j = 0; j < expected.weight_count; j++)
            assert_near(actual.weights[j], expected.weights[j], 1e-5);
        assert_near(actual.last_loss, expected.last_loss, 1e-5);
        free(actual.weights);
    }
    free(expected.weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_step_learns_and_allocates_nothing),
        cmocka_unit_test(test_the_same_thread_count_gives_the_same_bits),
        cmocka_unit_test(test_any_kernels_and_threads_give_nearly_the_same_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
