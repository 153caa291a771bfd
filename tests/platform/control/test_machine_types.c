/* Machine types, and the policy that scales them to the machine. */
#include "platform/control/machine_spec.h"
#include "support/test.h"

#define SIZE(cpus, gib)                                                                            \
    ((struct machine_size){(int64_t)((cpus)*1000), (int64_t)((gib) * (double)GIB)})

static void assert_size(struct machine_size size, const char *expected)
{
    assert_string_equal(machine_size_format(size).text, expected);
}

static bool read_policy(struct policy *policy, json_t *section, double cpus, uint64_t gib,
                        struct err *err)
{
    return policy_read(policy, section, (struct capacity){cpus, gib * GIB}, err);
}

static void googles_names_have_their_sizes(void **state)
{
    static const char *const cases[][2] = {
        {"n1-standard-4", "4 CPUs and 15 GiB"},
        {"n1-highmem-8", "8 CPUs and 52 GiB"},
        {"n1-highcpu-16", "16 CPUs and 14.4 GiB"},
        {"n2-highcpu-32", "32 CPUs and 32 GiB"},
        {"e2-highmem-2", "2 CPUs and 16 GiB"},
        {"e2-medium", "2 CPUs and 4 GiB"},
        {"c2-standard-60", "60 CPUs and 240 GiB"},
        {"c3-standard-8-lssd", "8 CPUs and 32 GiB"},
        {"m1-ultramem-40", "40 CPUs and 961 GiB"},
        {"m2-ultramem-416", "416 CPUs and 11776 GiB"},
        {"a2-highgpu-2g", "24 CPUs and 170 GiB"},
        {"a2-megagpu-16g", "96 CPUs and 1360 GiB"},
        {"g2-standard-12", "12 CPUs and 48 GiB"},
        {"custom-1-512", "1 CPU and 0.5 GiB"},
        {"n2-custom-6-65536-ext", "6 CPUs and 64 GiB"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct machine_size size;
        require(machine_type_parse(cases[i][0], &size));
        assert_size(size, cases[i][1]);
    }
}

static void other_names_are_unknown(void **state)
{
    static const char *const names[] = {"",
                                        "my-box",
                                        "n1",
                                        "n1-standard",
                                        "n1-standard-0",
                                        "custom-4",
                                        "n1-standard-4x",
                                        "n1-standard--4",
                                        "z9-standard-4",
                                        "a2-highgpu-1",
                                        "n1-standard-99999999999999999999999",
                                        "custom-4-99999999999999999999",
                                        "z9-custom-1-512"};
    struct machine_size size;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (machine_type_parse(names[i], &size))
            fail_with("\"%s\" was taken", names[i]);
}

static void some_names_come_with_gpus(void **state)
{
    static const struct {
        const char *type;
        struct accelerators expected;
    } cases[] = {
        {"a2-highgpu-4g", {"NVIDIA_TESLA_A100", 4}}, {"a2-megagpu-16g", {"NVIDIA_TESLA_A100", 16}},
        {"a2-ultragpu-1g", {"NVIDIA_A100_80GB", 1}}, {"a3-highgpu-8g", {"NVIDIA_H100_80GB", 8}},
        {"g2-standard-12", {"NVIDIA_L4", 1}},        {"g2-standard-24", {"NVIDIA_L4", 2}},
        {"g2-standard-32", {"NVIDIA_L4", 1}},        {"g2-standard-96", {"NVIDIA_L4", 8}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct accelerators found = machine_type_accelerators(cases[i].type);
        assert_string_equal(found.name, cases[i].expected.name);
        assert_int_equal(found.count, cases[i].expected.count);
    }
    assert_null(machine_type_accelerators("n1-standard-4").name);
    assert_null(machine_type_accelerators("g2-lavish-4").name);
}

static void implied_gpus_are_dropped_where_there_are_none_at_all(void **state)
{
    json_t *spec = json_pack("{ss}", "machineType", "a2-highgpu-1g");
    struct policy policy;
    struct err err;
    assert_ok(read_policy(&policy, NULL, 8, 32, &err));
    assert_ok(machine_check(&policy, spec, &err));
    assert_string_equal(machine_of(&policy, spec, DEFAULT_MACHINE_TYPE).ignored,
                        "NVIDIA_TESLA_A100");
    policy.scale_down = false;
    assert_fails(machine_check(&policy, spec, &err), ERR_UNIMPLEMENTED, "has no accelerators");
    json_decref(spec);
}

static void the_sites_names_come_first(void **state)
{
    json_t *section =
        json_pack("{s{s{sf si}}}", "machine_types", "n1-standard-4", "cpus", 0.5, "memory_gib", 2);
    struct policy policy;
    struct machine_size size;
    struct err err;
    assert_ok(read_policy(&policy, section, 8, 32, &err));
    assert_true(policy_find_size(&policy, "n1-standard-4", &size));
    assert_size(size, "0.5 CPUs and 2 GiB");
    assert_false(policy_find_size(&policy, "my-box", &size));
    assert_size(size, "0.5 CPUs and 2 GiB");
    json_decref(section);
}

static void only_a_small_machine_is_overcommitted_unasked(void **state)
{
    struct policy policy;
    struct err err;
    assert_ok(read_policy(&policy, NULL, 2, 8, &err));
    assert_size(policy.budget, "8 CPUs and 32 GiB");
    assert_ok(read_policy(&policy, NULL, 8, 32, &err));
    assert_size(policy.budget, "16 CPUs and 60 GiB");
    assert_ok(read_policy(&policy, NULL, 64, 256, &err));
    assert_size(policy.budget, "64 CPUs and 256 GiB");

    json_t *section = json_pack("{si}", "overcommit", 1);
    assert_ok(read_policy(&policy, section, 2, 8, &err));
    assert_size(policy.budget, "2 CPUs and 8 GiB");
    json_decref(section);
}

static void a_gang_is_scaled_in_proportion(void **state)
{
    struct policy policy;
    struct err err;
    assert_ok(read_policy(&policy, NULL, 8, 32, &err));
    assert_size(policy_scale(&policy, SIZE(4, 15), SIZE(8, 30)), "4 CPUs and 15 GiB");
    assert_size(policy_scale(&policy, SIZE(4, 48), SIZE(6, 64)), "4 CPUs and 24 GiB");
    assert_size(policy_scale(&policy, SIZE(96, 624), SIZE(96, 624)), "8 CPUs and 32 GiB");
    assert_size(policy_scale(&policy, SIZE(4, 15), SIZE(256, 960)), "1 CPU and 0.5 GiB");
}

static void mistakes_in_the_section_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{\"max_runing\": 2}", "max_running"},
        {"{\"max_running\": 0}", "jobs: \"max_running\" must be from 1"},
        {"{\"overcommit\": 0}", "\"overcommit\" must be from 1"},
        {"{\"machine_types\": {\"big\": {\"cpus\": 4}}}", "\"big\" must be like"},
        {"{\"machine_types\": {\"big\": 4}}", "\"big\" must be like"},
        {"{\"machine_types\": {\"a\": {\"cpus\": 1, \"memory_gib\": 1, \"accelerator_count\": 1}}}",
         "\"a\" must be like"},
        {"{\"machine_types\": {\"a\": {\"cpus\": 1, \"memory_gib\": 1, \"accelerator\": "
         "\"NVIDIA_L5\"}}}",
         "did you mean \"NVIDIA_L4\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *section = json_loads(cases[i][0], 0, NULL);
        struct policy policy;
        struct err err;
        assert_fails(read_policy(&policy, section, 2, 8, &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        json_decref(section);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(googles_names_have_their_sizes),
        cmocka_unit_test(other_names_are_unknown),
        cmocka_unit_test(some_names_come_with_gpus),
        cmocka_unit_test(implied_gpus_are_dropped_where_there_are_none_at_all),
        cmocka_unit_test(the_sites_names_come_first),
        cmocka_unit_test(only_a_small_machine_is_overcommitted_unasked),
        cmocka_unit_test(a_gang_is_scaled_in_proportion),
        cmocka_unit_test(mistakes_in_the_section_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
