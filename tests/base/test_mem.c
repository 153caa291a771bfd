#include "base/mem.h"

#include <stdalign.h>

#include "base/arena.h"
#include "base/machine.h"
#include "support/test.h"

static void test_large_blocks_are_zeroed_and_aligned(void **state)
{
    static const size_t sizes[] = {1, 1000, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct err err;
        char *bytes = mem_large(sizes[i], 1, "a test", &err);
        assert_ok(bytes);
        assert_int_equal((uintptr_t)bytes % CACHE_LINE, 0);
        assert_true(bytes[0] == 0 && bytes[sizes[i] - 1] == 0);
        free(bytes);
    }
}

static void test_impossible_sizes_are_errors(void **state)
{
    struct err err;
    assert_fails(mem_large(SIZE_MAX / 2 + 2, 2, "a product that wraps", &err),
                 ERR_RESOURCE_EXHAUSTED, "a product that wraps");
    assert_fails(mem_large(machine_memory_bytes(), 1, "all of it", &err), ERR_RESOURCE_EXHAUSTED,
                 "not enough memory for all of it");
}

static void test_resizing_keeps_the_old_and_zeroes_the_new(void **state)
{
    int *numbers = NEW_ARRAY(int, 1);
    numbers[0] = 7;
    numbers = mem_resize(numbers, 1, 3, sizeof *numbers);
    assert_memory_equal(numbers, ((int[]){7, 0, 0}), 3 * sizeof *numbers);
    free(numbers);
}

static void test_an_arenas_blocks_are_zeroed_aligned_and_apart(void **state)
{
    struct arena arena = {0};
    struct slice first = arena_copy(&arena, SLICE("odd"));
    for (size_t size = 1; size < MIB; size = size * 3 / 2 + 1) {
        char *bytes = arena_alloc(&arena, size);
        assert_int_equal((uintptr_t)bytes % alignof(max_align_t), 0);
        assert_true(bytes[0] == 0 && bytes[size - 1] == 0);
        memset(bytes, 'x', size);
    }
    assert_string_equal(first.data, "odd");
    arena_fini(&arena);
    assert_int_equal(arena.used_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_large_blocks_are_zeroed_and_aligned),
        cmocka_unit_test(test_impossible_sizes_are_errors),
        cmocka_unit_test(test_resizing_keeps_the_old_and_zeroes_the_new),
        cmocka_unit_test(test_an_arenas_blocks_are_zeroed_aligned_and_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
