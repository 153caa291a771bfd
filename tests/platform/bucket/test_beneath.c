/* No path leads out of the root through what a job has planted, with openat2 or without. */
#include <fcntl.h>
#include <unistd.h>

#include "platform/bucket/beneath.h"
#include "support/scratch.h"
#include "support/test.h"

static int root;

static int plant(void **state)
{
    struct err err;
    assert_ok(folder_create(scratch_path("root/real/deep").text, &err) &&
              folder_create(scratch_path("outside/deep").text, &err));
    scratch_file("outside/secret", SLICE("secret"));
    scratch_file("root/real/file", SLICE("ours"));
    root = open(scratch_path("root").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return mkdirat(root, "planted", 0777) || mkfifoat(root, "planted/fifo", 0666) ||
           symlinkat(scratch_path("outside").text, root, "planted/absolute") ||
           symlinkat("../../outside", root, "planted/relative") ||
           symlinkat("../real", root, "planted/inside") ||
           symlinkat("../../outside/secret", root, "planted/secret");
}

static int clear(void **state)
{
    scratch_remove("root");
    return close(root);
}

static void test_folders_are_opened_through_no_link(void **state)
{
    int (*const openers[])(int, struct slice) = {beneath_open_folder, beneath_open_folder_plain};
    const char *good[] = {"", "real", "real/deep/"};
    const char *bad[] = {"planted/absolute",
                         "planted/absolute/",
                         "planted/relative/deep",
                         "planted/inside/",
                         "planted/fifo",
                         "real/file/",
                         "none"};
    for (size_t way = 0; way < COUNT_OF(openers); way++) {
        for (size_t i = 0; i < COUNT_OF(good); i++)
            assert_int_equal(close(openers[way](root, slice_of(good[i]))), 0);
        for (size_t i = 0; i < COUNT_OF(bad); i++)
            if (openers[way](root, slice_of(bad[i])) >= 0 || !beneath_was_absent())
                fail_with("%s was not absent", bad[i]);
    }
    assert_int_equal(beneath_make_folders(root, SLICE("planted/relative/new"), 0777), -1);
    assert_false(file_exists(scratch_path("outside/new").text));
}

static void test_only_regular_files_are_opened(void **state)
{
    struct stat status;
    assert_int_equal(close(beneath_open_file(root, "real/file", &status)), 0);
    assert_int_equal(status.st_size, 4);
    const char *bad[] = {
        "planted/secret", "planted/absolute/secret", "planted/inside/file", "planted/fifo", "real",
        "real/"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (beneath_open_file(root, bad[i], &status) >= 0 || !beneath_was_absent())
            fail_with("%s was not absent", bad[i]);
}

static void test_removal_takes_links_but_no_file(void **state)
{
    assert_false(beneath_holds_file(root, SLICE("planted/"), 100, NULL));
    assert_true(beneath_remove_hollow(root, "planted"));
    assert_false(file_exists(scratch_path("root/planted").text));
    assert_true(file_exists(scratch_path("outside/secret").text));
    assert_true(file_exists(scratch_path("outside/deep").text));

    assert_true(beneath_holds_file(root, SLICE(""), strlen("real/file"), NULL));
    assert_false(beneath_holds_file(root, SLICE(""), strlen("real/file") - 1, NULL));
    assert_false(beneath_remove_hollow(root, "real"));
    assert_int_equal(errno, ENOTEMPTY);
    assert_true(file_exists(scratch_path("root/real/file").text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_folders_are_opened_through_no_link, plant, clear),
        cmocka_unit_test_setup_teardown(test_only_regular_files_are_opened, plant, clear),
        cmocka_unit_test_setup_teardown(test_removal_takes_links_but_no_file, plant, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
