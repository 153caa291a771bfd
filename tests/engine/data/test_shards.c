/* Records come back from their shards as they were written, and damage is found. */
#include <fcntl.h>
#include <unistd.h>

#include "engine/data/shards.h"
#include "support/scratch.h"
#include "support/test.h"

#define RECORD_BYTES 3
#define BLOCK_ROWS ((uint32_t)1 << 12)
#define SHARD_ROWS ((uint32_t)1 << 22)

static struct path folder(void)
{
    return scratch_path("shards");
}

/* Each record is its own number. Returns the description. */
static json_t *write_numbered(uint32_t rows)
{
    struct err err;
    struct path path = folder();
    struct shard_writer writer;
    scratch_remove("shards");
    assert_ok(folder_create(path.text, &err));
    assert_ok(shard_writer_init(&writer, path.text, "part", RECORD_BYTES, &err));
    for (uint32_t row = 0; row < rows; row++) {
        memcpy(shard_writer_slot(&writer), &row, RECORD_BYTES);
        assert_ok(shard_writer_add(&writer, &err));
    }
    json_t *description = shard_writer_finish(&writer, &err);
    assert_ok(description);
    shard_writer_fini(&writer);
    return description;
}

static bool verify(const json_t *description, struct err *err)
{
    struct shards shards;
    bool ok = shards_open(&shards, folder().text, description, RECORD_BYTES, true, err);
    shards_close(&shards);
    return ok;
}

static void records_come_back_across_blocks_and_files(void **state)
{
    static const struct {
        uint32_t rows, files;
    } cases[] = {
        {0, 0}, {1, 1}, {BLOCK_ROWS, 1}, {BLOCK_ROWS + 1, 1}, {SHARD_ROWS, 1}, {SHARD_ROWS + 1, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *description = write_numbered(cases[i].rows);
        struct err err;
        struct shards shards;
        assert_ok(shards_open(&shards, folder().text, description, RECORD_BYTES, true, &err));
        assert_int_equal(shards.rows, cases[i].rows);
        assert_int_equal(shards.file_count, cases[i].files);
        shards_release(&shards); /* which must lose nothing */
        for (uint32_t row = 0; row < cases[i].rows; row++) {
            uint32_t stored = 0;
            memcpy(&stored, shards_record(&shards, row), RECORD_BYTES);
            require(stored == row);
        }
        shards_close(&shards);
        json_decref(description);
    }
}

static void an_altered_short_or_lost_file_is_named(void **state)
{
    struct err err;
    json_t *description = write_numbered(3 * BLOCK_ROWS);
    struct path file = path_join(folder().text, "part-00000.shard");
    int fd = open(file.text, O_WRONLY | O_CLOEXEC);
    require(pwrite(fd, "x", 1, 20000) == 1);
    assert_fails(verify(description, &err), ERR_DATA_LOSS, "part-00000.shard is damaged");
    require(ftruncate(fd, 100) == 0 && close(fd) == 0);
    assert_fails(verify(description, &err), ERR_DATA_LOSS, "part-00000.shard is damaged");
    require(unlink(file.text) == 0);
    assert_fails(verify(description, &err), ERR_NOT_FOUND, "part-00000.shard");
    json_array_clear(json_object_get(description, "files"));
    assert_fails(verify(description, &err), ERR_DATA_LOSS, "not complete");
    json_decref(description);
}

static void an_unfinished_writer_leaves_nothing(void **state)
{
    struct err err;
    struct path path = scratch_path("unfinished");
    struct shard_writer writer;
    assert_ok(folder_create(path.text, &err));
    assert_ok(shard_writer_init(&writer, path.text, "part", RECORD_BYTES, &err));
    for (uint32_t row = 0; row < 2 * BLOCK_ROWS; row++)
        assert_ok(shard_writer_add(&writer, &err));
    shard_writer_fini(&writer);
    assert_int_equal(rmdir(path.text), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_across_blocks_and_files),
        cmocka_unit_test(an_altered_short_or_lost_file_is_named),
        cmocka_unit_test(an_unfinished_writer_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
