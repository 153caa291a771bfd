/* An image's name, what an engine says of it, and whom its USER stands for. */
#include "runner/account.h"
#include "runner/image.h"
#include "runner/reference.h"
#include "support/scratch.h"
#include "support/test.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct arena arena;

static void completes_names_as_docker_does(void **state)
{
    static const char *const cases[][3] = {
        {"ubuntu", "docker.io", "docker.io/library/ubuntu:latest"},
        {"index.docker.io/team/a_b:V1.0", "docker.io", "docker.io/team/a_b:V1.0"},
        {"localhost/x", "localhost", "localhost/x:latest"},
        {"localhost:5000/a/b", "localhost:5000", "localhost:5000/a/b:latest"},
        {"[::1]:5000/a:1", "[::1]:5000", "[::1]:5000/a:1"},
        {"gcr.io/p/i:1@sha256:" HEX, "gcr.io", "gcr.io/p/i@sha256:" HEX},
        /* To an engine these two would be the id of any image in its store. */
        {HEX, "docker.io", "docker.io/library/" HEX ":latest"},
        {"sha256:" HEX, "docker.io", "docker.io/library/sha256:" HEX},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reference name;
        struct err err;
        assert_ok(reference_parse(&arena, slice_of(cases[i][0]), &name, &err));
        assert_string_equal(name.registry, cases[i][1]);
        assert_string_equal(name.whole, cases[i][2]);
    }
}

static void refuses_what_is_not_a_name(void **state)
{
    static const char *const names[] = {
        "",
        "--privileged",
        "-v/x",
        "a b",
        "Ubuntu",
        "a:",
        "a:-1",
        "a@",
        "a@sha1:0",
        "/etc",
        "a//b",
        "a/",
        "a/../b",
        "dir:/etc",
        "a\nb",
        "docker://a",
        "oci-archive:x/y",
        "a.b:port/c",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct err err;
        assert_fails(reference_parse(&arena, slice_of(names[i]), &(struct reference){0}, &err),
                     ERR_INVALID_ARGUMENT, "must be");
    }
}

static const char *in_hex(const char *text)
{
    const char *hex = "";
    for (; *text; text++)
        hex = word_format(&arena, "%s%02x", hex, (unsigned char)*text);
    return hex;
}

static void reads_either_engines_description(void **state)
{
    static const char *const ids[] = {HEX, "sha256:" HEX};
    struct image image;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        const char *text = word_format(
            &arena, "a warning\n" IMAGE_MARK " i%s u w2f d%s d%s e7368 c c610a62 v413d31\n",
            in_hex(ids[i]), in_hex("a.b/python@sha256:0"), in_hex("python@sha256:" HEX));
        assert_ok(image_parse(&arena, slice_of(text), &image, &err));
        assert_string_equal(image.id, "sha256:" HEX);
        assert_string_equal(image.user, "");
        assert_string_equal(image.workdir, "/");
        assert_string_equal(words_join(&arena, &image.cmd, "|"), "|a\nb");
        assert_string_equal(image_digest_in(&arena, &image, "docker.io/library/python"),
                            "sha256:" HEX);
        assert_null(image_digest_in(&arena, &image, "a.b/python"));
    }
    assert_fails(image_parse(&arena, SLICE(IMAGE_MARK " i2d76"), &image, &err), ERR_DATA_LOSS,
                 "cannot be read");
}

static void finds_users_by_name_or_number(void **state)
{
    static const char *const cases[][2] = {
        {"", "0:0 0 /root"},         {"app", "1000:100 1 /app"},
        {"1000", "1000:100 1 /app"}, {"app:video", "1000:44 0 /app"},
        {"app:7", "1000:7 0 /app"},  {"65532:65532", "65532:65532 0 /"},
    };
    scratch_file("passwd", SLICE("root:x:0:0::/root:/bin/sh\napp:x:1000:100::/app:\n"));
    scratch_file("group", SLICE("video:x:44:other,app\n"));
    struct path etc = scratch_path(".");
    struct account a;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(account_find(&arena, etc.text, cases[i][0], &a, &err));
        assert_string_equal(
            word_format(&arena, "%u:%u %zu %s", a.uid, a.gid, a.group_count, a.home), cases[i][1]);
    }
    assert_fails(account_find(&arena, etc.text, "eve", &a, &err), ERR_NOT_FOUND, "eve");
    assert_fails(account_find(&arena, etc.text, "4294967296", &a, &err), ERR_NOT_FOUND, "USER");
    assert_fails(account_find(&arena, etc.text, "app:none", &a, &err), ERR_NOT_FOUND, "none");
    assert_ok(account_find(&arena, scratch_path("absent").text, "root", &a, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completes_names_as_docker_does),
        cmocka_unit_test(refuses_what_is_not_a_name),
        cmocka_unit_test(reads_either_engines_description),
        cmocka_unit_test(finds_users_by_name_or_number),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_fini(&arena);
    return failures;
}
