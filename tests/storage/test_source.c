/* What a user names as DATA becomes the right files, in a fixed order. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/source.h"
#include "support/scratch.h"
#include "support/test.h"

/* These stand in for the C library's, as on NFS after a restart of its server. */
static int look(const char *file, struct stat *buf, int flags)
{
    errno = ESTALE;
    return strcmp(path_name(file), "stale.csv") == 0 ? -1 : fstatat(AT_FDCWD, file, buf, flags);
}

int stat(const char *file, struct stat *buf)
{
    return look(file, buf, 0);
}

int lstat(const char *file, struct stat *buf)
{
    return look(file, buf, AT_SYMLINK_NOFOLLOW);
}

static int make_files(void **state)
{
    static const char *const folders[] = {"parts/nested.csv", "empty", "odd"};
    static const char *const files[] = {
        "parts/part-10.csv", "parts/part-2.csv", "parts/notes.txt",
        "parts/.hidden",     "parts/_SUCCESS",   "parts/~$lock.csv",
        "odd/a b.csv",       "odd/[1].csv",      "odd/1.csv",
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        assert_ok(folder_create(scratch_path(folders[i]).text, &err));
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_file(files[i], slice_of(files[i]));
    return chdir(scratch_path("").text);
}

/* The names of the files, each followed by a bar. */
static bool resolve(const char *name, struct path *found, struct err *err)
{
    struct source source;
    bool ok = source_open(&source, name, err);
    *found = path_format("%s", "");
    for (size_t i = 0; ok && i < source.count; i++)
        *found = path_format("%s%s|", found->text, path_name(source.files[i].name));
    source_close(&source);
    return ok;
}

static void check_files(const char *name, const char *expected)
{
    struct err err;
    struct path found;
    assert_ok(resolve(name, &found, &err));
    assert_string_equal(found.text, expected);
}

static void a_folder_gives_its_visible_files_in_natural_order(void **state)
{
    check_files("parts", "notes.txt|part-2.csv|part-10.csv|");
    check_files("parts/", "notes.txt|part-2.csv|part-10.csv|");
}

static void a_folder_is_not_taken_in_part(void **state)
{
    struct err err;
    struct path found;
    struct path stale = scratch_file("parts/stale.csv", SLICE(""));
    assert_fails(resolve("parts", &found, &err), ERR_FAILED_PRECONDITION, "parts/stale.csv");
    unlink(stale.text);
}

static void a_pattern_is_expanded_unless_a_file_has_that_name(void **state)
{
    check_files("*/part-*.csv", "part-2.csv|part-10.csv|");
    check_files("parts/n*", "notes.txt|");
    check_files("odd/[12].csv", "1.csv|");
    check_files("odd/[1].csv", "[1].csv|");
}

static void only_a_file_uri_is_decoded(void **state)
{
    struct path escaped = scratch_path("odd/a%20b.csv"), found;
    struct err err;
    check_files(path_format("file://%s", escaped.text).text, "a b.csv|");
    check_files(path_format("file://localhost%s", escaped.text).text, "a b.csv|");
    assert_fails(resolve(escaped.text, &found, &err), ERR_NOT_FOUND, "a%20b.csv");
}

static void what_cannot_be_found_is_explained(void **state)
{
    struct err err;
    struct path found;
    assert_fails(resolve("parts/ntoes.txt", &found, &err), ERR_NOT_FOUND,
                 "did you mean \"notes.txt\"");
    assert_fails(resolve("parts/*.tsv", &found, &err), ERR_NOT_FOUND, "no file matches");
    assert_fails(resolve("empty", &found, &err), ERR_NOT_FOUND, "has no files");
    assert_fails(resolve("ftp://host.invalid/a.csv", &found, &err), ERR_UNIMPLEMENTED, "file://");
}

static void a_pipe_can_be_read_twice(void **state)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], "a,b\n", 4) == 4 && close(ends[1]) == 0);
    struct path name = path_format("/dev/fd/%d", ends[0]);
    struct err err;
    struct source source;
    struct buf text = BUF_WITH_LIMIT(MIB);
    assert_ok(source_open(&source, name.text, &err));
    assert_ok(file_read(source.files[0].path, &text, &err));
    assert_ok(file_read(source.files[0].path, &text, &err));
    assert_slice_is(buf_slice(&text), "a,b\na,b\n");
    assert_string_equal(source.files[0].name, name.text);
    buf_fini(&text);
    source_close(&source);
    close(ends[0]);
}

static uint64_t checksum_of_file(const char *name, struct slice contents)
{
    struct err err;
    uint64_t checksum = 0, size_bytes = 0;
    assert_ok(source_checksum(scratch_file(name, contents).text, &checksum, &size_bytes, &err));
    assert_int_equal(size_bytes, contents.size);
    return checksum;
}

static void a_checksum_follows_the_contents_not_the_name(void **state)
{
    static char bytes[300 * KIB];
    struct slice contents = {bytes, sizeof bytes};
    uint64_t before = checksum_of_file("one", contents);
    assert_int_equal(checksum_of_file("two", contents), before);
    bytes[sizeof bytes - 1] = 1;
    assert_int_not_equal(checksum_of_file("one", contents), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_gives_its_visible_files_in_natural_order),
        cmocka_unit_test(a_folder_is_not_taken_in_part),
        cmocka_unit_test(a_pattern_is_expanded_unless_a_file_has_that_name),
        cmocka_unit_test(only_a_file_uri_is_decoded),
        cmocka_unit_test(what_cannot_be_found_is_explained),
        cmocka_unit_test(a_pipe_can_be_read_twice),
        cmocka_unit_test(a_checksum_follows_the_contents_not_the_name),
    };
    return cmocka_run_group_tests(tests, make_files, NULL);
}
