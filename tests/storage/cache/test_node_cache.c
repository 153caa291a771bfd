#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/rng.h"
#include "storage/cache/node_cache.h"
#include "support/scratch.h"
#include "support/test.h"

#define OBJECT_BYTES (3 * MIB + 17)

static const struct store store = {.patience_seconds = 1, .chunk_bytes = MIB};
static char contents[OBJECT_BYTES];

/* A file stands for the object. */
static struct item put(uint64_t seed, struct path *path)
{
    struct rng rng = {seed};
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (char)rng_next(&rng);
    struct path next = scratch_file("next", (struct slice){contents, sizeof contents});
    struct item object = {0};
    struct err err;
    *path = scratch_path("object");
    assert_ok(file_rename(next.text, path->text, &err));
    assert_ok(store_get(&store, path->text, LIST_CHECKSUMS, &object, &err));
    return object;
}

static struct shelf *open_empty(uint64_t most_bytes)
{
    struct err err;
    scratch_remove("shelf");
    struct shelf *s =
        shelf_open(&(struct shelf_settings){scratch_path("shelf").text, most_bytes}, &err);
    assert_ok(s);
    return s;
}

/* Returns how many of its bytes the cache had. */
static uint64_t fetch(struct shelf *shelf, const char *scope, struct item object)
{
    struct node_cache cache = {shelf, scope};
    uint64_t expected = node_cache_expect(&cache, &(struct inventory){&object, 1});
    int fd = memfd_create("copy", MFD_CLOEXEC);
    struct err err;
    assert_ok(node_cache_fetch(&cache, &store, &object, (struct channel){fd, "the copy"}, &err));
    static char got[OBJECT_BYTES + 1];
    require(pread(fd, got, sizeof got, 0) == OBJECT_BYTES &&
            memcmp(got, contents, OBJECT_BYTES) == 0);
    close(fd);
    assert_int_equal(cache.found_bytes + cache.fetched_bytes, OBJECT_BYTES);
    assert_int_equal(cache.found_bytes, expected);
    return cache.found_bytes;
}

static void an_object_is_kept_for_its_version_and_its_scope(void **state)
{
    struct shelf *s = open_empty(16 * MIB);
    struct path path;
    struct item object = put(1, &path);
    assert_int_equal(fetch(s, "ours", object), 0);
    assert_int_equal(fetch(s, "ours", object), OBJECT_BYTES);
    assert_int_equal(fetch(s, "theirs", object), 0);
    assert_int_equal(fetch(s, "ours", put(2, &path)), 0);
    shelf_close(s);
}

static void an_object_larger_than_the_cache_keeps_a_part_in_it(void **state)
{
    struct shelf *s = open_empty(MIB);
    struct path path;
    struct item object = put(1, &path);
    assert_int_equal(fetch(s, "ours", object), 0);
    for (int epoch = 0; epoch < 3; epoch++)
        assert_in_range(fetch(s, "ours", object), MIB * 9 / 10, MIB);
    shelf_close(s);
}

static void blocks_that_do_not_add_up_to_the_checksum_are_dropped(void **state)
{
    struct shelf *s = open_empty(16 * MIB);
    struct path path;
    struct item object = put(1, &path);
    object.has_crc32c = true;
    object.crc32c = crc32c_add(0, (struct slice){contents, sizeof contents}) ^ 1;
    struct err err;
    int fd = memfd_create("copy", MFD_CLOEXEC);
    assert_fails(node_cache_fetch(&(struct node_cache){s, "ours"}, &store, &object,
                                  (struct channel){fd, "the copy"}, &err),
                 ERR_DATA_LOSS, "does not have its checksum");
    close(fd);
    object.crc32c ^= 1;
    assert_int_equal(fetch(s, "ours", object), 0);
    shelf_close(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_object_is_kept_for_its_version_and_its_scope),
        cmocka_unit_test(an_object_larger_than_the_cache_keeps_a_part_in_it),
        cmocka_unit_test(blocks_that_do_not_add_up_to_the_checksum_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
