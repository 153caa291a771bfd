#include "base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

static void assert_holds(const char *name, const char *expected)
{
    struct buf contents = disk_contents(scratch_path(name).text);
    assert_string_equal(buf_string(&contents), expected);
    buf_fini(&contents);
}

static bool exists(const char *name)
{
    return file_exists(scratch_path(name).text);
}

static void test_a_file_changes_only_on_commit(void **state)
{
    struct err err;
    struct file_writer w;
    struct path path = scratch_file("file", SLICE("old"));
    assert_ok(file_writer_open(&w, path.text, &err) && file_writer_add(&w, SLICE("lost"), &err));
    file_writer_abandon(&w);
    assert_false(exists("file.partial"));

    assert_ok(file_writer_open(&w, path.text, &err) && file_writer_add(&w, SLICE("new"), &err));
    assert_holds("file", "old");
    assert_ok(file_writer_commit(&w, &err));
    file_writer_abandon(&w);
    assert_holds("file", "new");
    assert_false(exists("file.partial"));
}

static void test_a_crash_leaves_the_old_file_and_the_next_write_clears_up(void **state)
{
    struct err err;
    struct path path = scratch_file("file", SLICE("old"));
    pid_t child = fork();
    if (child == 0) {
        struct file_writer w;
        if (file_writer_open(&w, path.text, &err) && file_writer_add(&w, SLICE("half of"), &err))
            raise(SIGKILL);
        _exit(1);
    }
    int status = 0;
    require(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    assert_holds("file", "old");
    assert_holds("file.partial", "half of");

    assert_ok(file_replace(path.text, SLICE("new"), &err));
    assert_holds("file", "new");
    assert_false(exists("file.partial"));
}

static void test_a_full_disk_leaves_the_old_file(void **state)
{
    struct err err;
    struct path path = scratch_file("file", SLICE("old"));
    disk_limit(5);
    bool ok = file_replace(path.text, SLICE("more than five bytes"), &err);
    disk_unlimit();
    assert_fails(ok, ERR_RESOURCE_EXHAUSTED, path.text);
    assert_holds("file", "old");
    assert_false(exists("file.partial"));
}

static void test_replacing_keeps_links_and_permissions(void **state)
{
    struct err err;
    struct path path = scratch_file("target", SLICE("old")), link = scratch_path("link");
    require(symlink("target", link.text) == 0);
    static const mode_t modes[] = {0600, 0664};
    mode_t mask = umask(022);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct stat status;
        require(chmod(path.text, modes[i]) == 0);
        assert_ok(file_replace(link.text, SLICE("new"), &err));
        require(stat(path.text, &status) == 0);
        assert_int_equal(status.st_mode & 0777, modes[i]);
    }
    umask(mask);
    assert_holds("target", "new");
}

static void test_a_pipe_is_written_directly_and_never_mapped(void **state)
{
    struct err err;
    struct slice mapping;
    struct path path = scratch_path("pipe");
    require(mkfifo(path.text, 0600) == 0);
    assert_fails(file_map(path.text, &mapping, &err), ERR_INVALID_ARGUMENT, "not a regular file");

    char got[8] = {0};
    int reader = open(path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_ok(file_replace(path.text, SLICE("through"), &err));
    assert_int_equal(read(reader, got, sizeof got - 1), 7);
    assert_string_equal(got, "through");
    close(reader);
}

static void test_reading_and_mapping(void **state)
{
    struct err err;
    struct slice mapping;
    struct buf small = BUF_WITH_LIMIT(3);
    assert_ok(file_map(scratch_file("file", SLICE("")).text, &mapping, &err));
    assert_slice_is(mapping, "");
    file_unmap(&mapping);

    struct path path = scratch_file("file", SLICE("four"));
    assert_ok(file_map(path.text, &mapping, &err));
    assert_slice_is(mapping, "four");
    file_unmap(&mapping);
    assert_fails(file_read(path.text, &small, &err), ERR_RESOURCE_EXHAUSTED, "over the limit");
    assert_fails(file_read(scratch_path("absent").text, &small, &err), ERR_NOT_FOUND, "absent");
    buf_fini(&small);
}

static void test_a_path_that_is_too_long_is_refused_with_the_reason(void **state)
{
    struct err err;
    struct path path = scratch_path("");
    while (strlen(path.text) < PATH_MAX)
        path = path_format("%s./", path.text);
    assert_fails(file_replace(path.text, SLICE("x"), &err), ERR_FAILED_PRECONDITION, "too long");
    assert_fails(folder_create(path.text, &err), ERR_FAILED_PRECONDITION, "too long");
}

static void test_folders_are_made_with_their_parents(void **state)
{
    struct err err;
    for (int again = 0; again < 2; again++)
        assert_ok(folder_create(scratch_path("a/b//c/").text, &err));
    assert_true(file_is_folder(scratch_path("a/b/c").text));

    scratch_file("a/file", SLICE(""));
    assert_fails(folder_create(scratch_path("a/file/d").text, &err), ERR_FAILED_PRECONDITION,
                 "a/file: File exists");
    assert_fails(folder_create("", &err), ERR_NOT_FOUND, "cannot make the folder");
}

static void test_only_matching_files_are_removed(void **state)
{
    scratch_file("one.shard", SLICE(""));
    scratch_file("one.csv", SLICE(""));
    folder_remove_matching(scratch_path("").text, "*.shard");
    assert_false(exists("one.shard"));
    assert_true(exists("one.csv"));
}

static void test_a_folder_has_one_holder(void **state)
{
    struct err err;
    struct path folder = scratch_path("");
    int first, second;
    assert_ok(folder_lock(folder.text, &first, &err));
    assert_fails(folder_lock(folder.text, &second, &err), ERR_UNAVAILABLE, "another process");
    close(first);
    assert_ok(folder_lock(folder.text, &second, &err));
    close(second);
}

static void test_space_is_checked_in_advance(void **state)
{
    struct err err;
    assert_ok(folder_check_space(scratch_path("").text, 1, "a byte", &err));
    assert_fails(folder_check_space(scratch_path("").text, UINT64_MAX, "everything", &err),
                 ERR_RESOURCE_EXHAUSTED, "for everything");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_changes_only_on_commit),
        cmocka_unit_test(test_a_crash_leaves_the_old_file_and_the_next_write_clears_up),
        cmocka_unit_test(test_a_full_disk_leaves_the_old_file),
        cmocka_unit_test(test_replacing_keeps_links_and_permissions),
        cmocka_unit_test(test_a_pipe_is_written_directly_and_never_mapped),
        cmocka_unit_test(test_reading_and_mapping),
        cmocka_unit_test(test_a_path_that_is_too_long_is_refused_with_the_reason),
        cmocka_unit_test(test_folders_are_made_with_their_parents),
        cmocka_unit_test(test_only_matching_files_are_removed),
        cmocka_unit_test(test_a_folder_has_one_holder),
        cmocka_unit_test(test_space_is_checked_in_advance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
