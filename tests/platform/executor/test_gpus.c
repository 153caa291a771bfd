#include "platform/executor/cuda_need.h"
#include "platform/executor/gpu_leases.h"
#include "support/scratch.h"
#include "support/test.h"

#include <unistd.h>

static void products_get_googles_names(void **state)
{
    static const char *const cases[][2] = {
        {"Tesla T4", "NVIDIA_TESLA_T4"},
        {"Tesla V100-SXM2-16GB", "NVIDIA_TESLA_V100"},
        {"NVIDIA A100-SXM4-40GB", "NVIDIA_TESLA_A100"},
        {"A100-PCIE-40GB", "NVIDIA_TESLA_A100"},
        {"NVIDIA A100 80GB PCIe", "NVIDIA_A100_80GB"},
        {"NVIDIA A100-SXM4-80GB", "NVIDIA_A100_80GB"},
        {"NVIDIA H100 80GB HBM3", "NVIDIA_H100_80GB"},
        {"NVIDIA H200", "NVIDIA_H200_141GB"},
        {"NVIDIA L4", "NVIDIA_L4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require(accelerator_kind(accelerator_of_product(cases[i][0])) >= 0);
        assert_string_equal(accelerator_of_product(cases[i][0]), cases[i][1]);
    }
    static const char *const others[] = {"NVIDIA L40S", "Tesla P40", "NVIDIA RTX A1000", ""};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_null(accelerator_of_product(others[i]));
}

static void names_and_pins_tell_the_cuda(void **state)
{
    static const struct {
        const char *text;
        int version;
    } cases[] = {
        {"nvidia/cuda:12.4.1-runtime-ubuntu22.04", 12040},
        {"pytorch/pytorch:2.1.0-cuda11.8-cudnn8-runtime", 11080},
        {"gcr.io/deeplearning-platform-release/base-cu121.py310", 12010},
        {"team/train:cuda-12-6", 12060},
        {"cupy-cuda11x", 11000},
        {"jax[cuda12]", 12000},
        {"torch==1.4.0+cu92", 9020},
        {"--index-url https://example.com/whl/cu118\r\nnumpy", 11080},
        {"numpy\n torch==2.4.* \ntensorflow==2.9.1", 12000},
        {"torch==2.4.0+cpu", 0},
        {"torch==1.9.0", 0},
        {"numpy # not cu121", 0},
        {"team/secu12 cuda-python==13.0 cu2 cuda:20240101", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (cuda_in_requirements(slice_of(cases[i].text)) != cases[i].version)
            fail_with("\"%s\" should need %d", cases[i].text, cases[i].version);
}

static void a_lease_counts_while_its_replica_has_processes(void **state)
{
    struct gpu items[] = {
        {"GPU-a", .accelerator = "NVIDIA_L4"}, {"GPU-b"}, {"GPU-c", .accelerator = "NVIDIA_L4"}};
    struct gpus gpus = {.items = items, .count = COUNT_OF(items)};
    struct replica_plan one = {.accelerator = "NVIDIA_L4", .accelerator_count = 1};
    struct replica_plan two = {.accelerator = "NVIDIA_L4", .accelerator_count = 2};
    struct path folder = scratch_path("gangs");
    const char *gangs = folder.text;
    struct path first = path_join(gangs, "g/first"), second = path_join(gangs, "g/second");
    struct gpu_lease lease;
    struct err err;
    assert_ok(folder_create(path_join(gangs, "g").text, &err));

    /* As if the server had died before it started the runner. */
    assert_ok(gpu_lease_take(&gpus, gangs, first.text, &two, &lease, &err));
    assert_ok(gpu_lease_take(&gpus, gangs, first.text, &one, &lease, &err));
    int claim;
    assert_ok(claim_take(path_format("%s.status", first.text).text, &claim, &err));
    assert_fails(gpu_lease_take(&gpus, gangs, second.text, &two, &lease, &err), ERR_UNAVAILABLE,
                 "has 1 free");
    assert_ok(gpu_lease_take(&gpus, gangs, second.text, &one, &lease, &err));
    assert_string_equal(lease.items[0]->uuid, "GPU-c");

    assert_ok(claim_write(claim, &(struct replica_status){REPLICA_RUNNING}, &err));
    close(claim); /* as if its runner had been killed */
    assert_ok(gpu_lease_take(&gpus, gangs, second.text, &two, &lease, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_get_googles_names),
        cmocka_unit_test(names_and_pins_tell_the_cuda),
        cmocka_unit_test(a_lease_counts_while_its_replica_has_processes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
