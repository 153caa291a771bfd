/* What a cluster's nodes can hold, and how work shrinks to fit them. */
#include "base/rng.h"
#include "platform/executor/remote/nodes.h"
#include "support/test.h"

#define L4 "NVIDIA_L4"
#define MOST 12

static struct node_shape shapes[] = {{2, 8, 32 * GIB}, {1, 4, 16 * GIB, L4, 2}};
static const struct nodes nodes = {shapes, COUNT_OF(shapes)};

static struct replica_plan sized(double cpus, uint64_t gib, unsigned gpus)
{
    return (struct replica_plan){.cpus = cpus,
                                 .memory_bytes = gib * GIB,
                                 .accelerator = gpus ? L4 : NULL,
                                 .accelerator_count = gpus};
}

static void a_sum_that_fits_is_not_enough(void **state)
{
    struct err err;
    struct replica_plan three[] = {sized(5, 1, 0), sized(5, 1, 0), sized(5, 1, 0)};
    assert_ok(nodes_fit(&nodes, three, 2, false, &err));
    assert_fails(nodes_fit(&nodes, three, 3, false, &err), ERR_FAILED_PRECONDITION,
                 "3 replicas of up to 5 CPUs and 1 GiB, and the cluster has 2 nodes of 8 CPUs and "
                 "32 GiB; 1 node of 4 CPUs and 16 GiB with 2 NVIDIA_L4");
    assert_ok(nodes_fit(&nodes, three, 3, true, &err));
    require(three[2].cpus == 4 && three[2].memory_bytes == GIB);
}

static void accelerators_are_never_scaled_down(void **state)
{
    struct err err;
    struct replica_plan one = sized(12, 48, 2);
    assert_ok(nodes_fit(&nodes, &one, 1, true, &err));
    require(one.cpus == 4 && one.memory_bytes == 16 * GIB && one.accelerator_count == 2);
    one = sized(12, 48, 3);
    assert_fails(nodes_fit(&nodes, &one, 1, true, &err), ERR_FAILED_PRECONDITION, "3 NVIDIA_L4");
    require(one.cpus == 12);
}

static void those_that_share_sockets_share_a_node(void **state)
{
    struct err err;
    struct replica_plan batch[] = {sized(4, 4, 0), sized(6, 4, 0), sized(6, 4, 0)};
    assert_ok(nodes_fit(&nodes, batch, 3, false, &err));
    batch[1].http_port = 8080;
    assert_fails(nodes_fit(&nodes, batch, 3, false, &err), ERR_FAILED_PRECONDITION,
                 "16 CPUs and 12 GiB on one node");
    assert_ok(nodes_fit(&nodes, batch, 3, true, &err));
    require(batch[0].cpus == 2 && batch[1].cpus == 3 && batch[1].memory_bytes == 4 * GIB);
}

static void what_has_shrunk_fits_as_it_is_and_has_not_grown(void **state)
{
    struct rng rng = {7};
    for (int round = 0; round < 500; round++) {
        struct replica_plan asked[MOST], given[MOST];
        size_t count = 1 + rng_below(&rng, MOST);
        for (size_t i = 0; i < count; i++)
            asked[i] = given[i] =
                sized((double)(1 + rng_below(&rng, 16)), 1 + rng_below(&rng, 64), 0);
        struct err err;
        assert_ok(nodes_fit(&nodes, given, count, true, &err));
        assert_ok(nodes_fit(&nodes, given, count, false, &err));
        for (size_t i = 0; i < count; i++)
            require(given[i].cpus >= 1 && given[i].cpus <= asked[i].cpus &&
                    given[i].memory_bytes <= asked[i].memory_bytes);
    }
}

static void a_survey_reads_back_and_adds_up(void **state)
{
    struct err err;
    struct nodes again;
    json_t *list = nodes_describe(&nodes);
    assert_ok(nodes_read(list, &again, &err));
    struct capacity sum = nodes_capacity(&again);
    require(sum.cpus == 20 && sum.memory_bytes == 80 * GIB &&
            sum.accelerators[accelerator_kind(L4)] == 2);
    free(again.shapes);
    json_decref(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_that_fits_is_not_enough),
        cmocka_unit_test(accelerators_are_never_scaled_down),
        cmocka_unit_test(those_that_share_sockets_share_a_node),
        cmocka_unit_test(what_has_shrunk_fits_as_it_is_and_has_not_grown),
        cmocka_unit_test(a_survey_reads_back_and_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
