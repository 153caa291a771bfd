#include "base/machine.h"

#include <math.h>
#include <sched.h>

#include "base/mem.h"
#include "support/scratch.h"
#include "support/test.h"

static void put(const char *folder, const char *name, const char *contents)
{
    struct err err;
    assert_ok(folder_create(scratch_path(folder).text, &err));
    scratch_file(path_join(folder, name).text, slice_of(contents));
}

static struct cgroup_limits limits_of(const char *membership, const char *root)
{
    return machine_cgroup_limits(scratch_file("membership", slice_of(membership)).text,
                                 scratch_path(root).text);
}

static void test_version_2_takes_the_tightest_of_all_ancestors(void **state)
{
    put(".", "memory.max", "1\n"); /* outside the hierarchy */
    put("v2/pod", "cpu.max", "150000 100000\n");
    put("v2/pod", "memory.max", "max\n");
    put("v2/pod/job", "cpu.max", "400000 100000\n");
    put("v2/pod/job", "memory.max", "1048576\n");
    struct cgroup_limits limits = limits_of("0::/pod/job\n", "v2");
    assert_true(limits.cpus == 1.5 && limits.memory_bytes == 1048576);

    limits = limits_of("0::/\n", "v2");
    assert_true(isinf(limits.cpus) && isinf(limits.memory_bytes));
}

/* A container sees its own group at the top, under a path that names the host's. */
static void test_version_1_in_a_container(void **state)
{
    put("v1/cpu,cpuacct", "cpu.cfs_quota_us", "50000\n");
    put("v1/cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
    put("v1/memory", "memory.limit_in_bytes", "4096\n");
    const char *membership = "5:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\nnonsense\n";
    struct cgroup_limits limits = limits_of(membership, "v1");
    assert_true(limits.cpus == 0.5 && limits.memory_bytes == 4096);

    put("v1/cpu,cpuacct", "cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(limits_of(membership, "v1").cpus));
}

static void test_cpu_count_follows_the_affinity_mask(void **state)
{
    cpu_set_t before, one;
    require(sched_getaffinity(0, sizeof before, &before) == 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    assert_int_equal(machine_cpu_count(), 1);
    require(sched_setaffinity(0, sizeof before, &before) == 0);
    assert_in_range(machine_cpu_count(), 1, (size_t)CPU_COUNT(&before));
}

static void test_peak_memory_counts_what_was_touched(void **state)
{
    struct err err;
    void *memory = mem_large(48, MIB, "a test", &err);
    assert_ok(memory);
    free(memory);
    assert_in_range(machine_peak_resident_bytes(), 48 * MIB, machine_memory_bytes());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_2_takes_the_tightest_of_all_ancestors),
        cmocka_unit_test(test_version_1_in_a_container),
        cmocka_unit_test(test_cpu_count_follows_the_affinity_mask),
        cmocka_unit_test(test_peak_memory_counts_what_was_touched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
