/* The store's client against a server that cuts connections, stalls and lies. The object is
 * 123456789 throughout, and an upload's chunks have four bytes. */
#include <unistd.h>

#include "storage/mirror.h"
#include "storage/transfer.h"
#include "support/disk.h"
#include "support/mock_server.h"
#include "support/scratch.h"
#include "support/test.h"

#define CRC "4waSgw==" /* RFC 3720's check value, e3069283 */
#define OBJECT_WITH(name, generation, crc)                                                         \
    "{\"name\": \"" name "\", \"size\": \"9\", \"generation\": \"" generation                      \
    "\", \"crc32c\": \"" crc "\"}"
#define OBJECT(name) OBJECT_WITH(name, "7", CRC)
#define SESSION "Location: http://other.invalid/upload/it?upload_id=1\r\n"
#define HAS(last) "Range: bytes=0-" #last "\r\n"

static struct mock_server server;
static struct store store;
static const struct item object = {"gs://b/o", .size = 9, .version = {"7"}};

static int set_up(void **state)
{
    struct err err;
    store = STORE(http_client_new(&(struct http_client_settings){.direct = true}, &err), server.url,
                  "p");
    store.chunk_bytes = 4;
    return store.client == NULL;
}

static int tear_down(void **state)
{
    http_client_free(store.client);
    mock_fini(&server);
    return 0;
}

static void assert_holds(const char *path, const char *expected)
{
    struct buf contents = disk_contents(path);
    assert_slice_is(buf_slice(&contents), expected);
    buf_fini(&contents);
}

static void a_listing_is_followed_through_empty_pages_and_failures(void **state)
{
    MOCK_START(&server, {200, "{\"items\": [" OBJECT("d/a") "], \"nextPageToken\": \"a&b\"}"},
               {200, "{\"nextPageToken\": \"c\"}"}, {503}, {0},
               {200, "{\"prefixes\": [\"d/e/\"]}"});
    struct err err;
    struct inventory found = {0};
    assert_ok(store_list(&store, "gs://b/d/", 0, &found, &err));
    require(found.count == 2 && found.items[0].crc32c == 0xe3069283);
    assert_string_equal(found.items[1].name, "gs://b/d/e/");
    require(mock_saw(&server, 1, "prefix=d%2F&pageToken=a%26b "));
    require(mock_saw(&server, 4, "prefix=d%2F&pageToken=c "));
    inventory_fini(&found);
}

static void a_listing_that_makes_no_sense_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"{\"nextPageToken\": \"same\"}", "repeats a page"},
        {"{\"items\": [" OBJECT("e") "]}", "not asked for"},
        {"{\"items\": [" OBJECT("d/\\u0000") "]}", "not asked for"},
        {"{\"items\": [{\"name\": \"d/a\", \"size\": \"-1\"}]}", "without a size"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct inventory found = {0};
        MOCK_START(&server, {200, cases[i][0]}, {200, cases[i][0]});
        assert_fails(store_list(&store, "gs://b/d/", 0, &found, &err), ERR_UNKNOWN, cases[i][1]);
        inventory_fini(&found);
    }
}

static void patience_runs_out(void **state)
{
    struct err err;
    struct item found;
    MOCK_START(&server, {503});
    store.patience_seconds = 0.05;
    assert_fails(store_get(&store, "gs://b/o", 0, &found, &err), ERR_INTERNAL,
                 "500 (tried for 0.05 seconds)");
}

static bool download(struct err *err)
{
    return transfer(&store, &object, scratch_file("file", SLICE("old")).text, err);
}

static void a_download_resumes_the_same_generation(void **state)
{
    struct err err;
    MOCK_START(&server, {200, "123", "X-Goog-Hash: md5=x,crc32c=" CRC "\r\n", 6}, {503},
               {206, "45", "Content-Range: bytes 3-8/9\r\n", 4},
               {200, "123456789"} /* which ignores the range */);
    assert_ok(download(&err));
    assert_holds(scratch_path("file").text, "123456789");
    require(!mock_saw(&server, 0, "Range:") && mock_saw(&server, 2, "Range: bytes=3-8\r\n"));
    require(mock_saw(&server, 3, "generation=7 ") && mock_saw(&server, 3, "Range: bytes=5-8\r\n"));
}

static void a_download_that_goes_wrong_leaves_the_old_file(void **state)
{
    static const struct {
        struct mock_reply reply;
        enum err_code code;
        const char *words;
    } cases[] = {
        {{206, "4567_9", "Content-Range: bytes 3-8/9\r\n"}, ERR_DATA_LOSS, "the object's " CRC},
        {{206, "56789", "Content-Range: bytes 4-8/9\r\n"}, ERR_UNKNOWN, "another part"},
        {{200, "1234567890"}, ERR_DATA_LOSS, "more bytes"},
        {{404}, ERR_ABORTED, "gs://b/o: it was replaced"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct inventory left = {0};
        MOCK_START(&server, {200, "123", "X-Goog-Hash: crc32c=" CRC "\r\n", 6}, cases[i].reply);
        assert_fails(download(&err), cases[i].code, cases[i].words);
        assert_ok(inventory_walk(&left, scratch_path("").text, &(struct walk_rules){1}, &err));
        for (size_t j = 0; j < left.count; j++)
            require(*path_name(left.items[j].name) != '.');
        assert_holds(scratch_path("file").text, "old");
        inventory_fini(&left);
    }
}

/* From a pipe, which cannot be read again. */
static bool upload(struct version version, struct err *err)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], "123456789", 9) == 9 && close(ends[1]) == 0);
    bool ok = store_upload(&store, (struct channel){ends[0], "pipe"}, "gs://b/o", &version, err);
    close(ends[0]);
    require(!ok || version_equal(version, object.version));
    return ok;
}

static void a_small_upload_is_one_request_with_its_checksum(void **state)
{
    struct err err;
    store.chunk_bytes = MIB;
    MOCK_START(&server, {0}, {200, OBJECT("o")}, {200, OBJECT_WITH("o", "7", "AAAAAA==")});
    assert_ok(upload(ANY_VERSION, &err));
    assert_fails(upload(ANY_VERSION, &err), ERR_DATA_LOSS, "differs in size or checksum");
    require(mock_saw(&server, 1, "uploadType=multipart&name=o "));
    require(mock_saw(&server, 1, "{\"crc32c\":\"" CRC "\"}"));
    require(mock_saw(&server, 1, "\r\n\r\n123456789\r\n--"));
}

static void a_failed_condition_is_told_from_our_own_lost_success(void **state)
{
    struct err err;
    store.chunk_bytes = MIB;
    MOCK_START(&server, {0}, {412}, {200, OBJECT("o")}, {0}, {412},
               {200, OBJECT_WITH("o", "8", "AAAAAA==")}, {412});
    assert_ok(upload((struct version){"3"}, &err));
    assert_fails(upload((struct version){"3"}, &err), ERR_ABORTED, "another process");
    assert_fails(upload((struct version){"3"}, &err), ERR_ABORTED, "another process");
    require(mock_saw(&server, 0, "ifGenerationMatch=3 "));
}

static void a_large_upload_goes_on_from_what_the_server_has(void **state)
{
    static const char *const expected[][2] = {
        {"uploadType=resumable", "{}"},
        {"bytes 0-3/*", "\n1234"},
        {"bytes 3-3/*", "\n4"},
        {"bytes 4-7/*", "\n5678"},
        {"bytes */*", ""},
        {"bytes */*", ""},
        {"bytes 6-7/*", "\n78"},
        {"bytes 8-8/9", CRC},
        {"bytes */*", ""},
        {"bytes */9", CRC},
        {"bytes */*", ""},
    };
    struct err err;
    MOCK_START(&server, {200, NULL, SESSION}, {308, NULL, HAS(2)}, {308, NULL, HAS(3)}, {0}, {503},
               {308, NULL, HAS(5)}, {308, NULL, HAS(7)}, {0}, {308, NULL, HAS(8)}, {0},
               {200, OBJECT("o")});
    assert_ok(upload(ANY_VERSION, &err));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        if (!mock_saw(&server, i, expected[i][0]) || !mock_saw(&server, i, expected[i][1]))
            fail_with("request %zu: %s", i, buf_string(&server.requests[i]));
    require(mock_saw(&server, 1, "PUT /upload/it?upload_id=1 ")); /* here, not at the other host */
}

static void an_upload_that_the_server_has_lost_fails_and_is_cancelled(void **state)
{
    struct err err;
    MOCK_START(&server, {200, NULL, SESSION}, {308, NULL, HAS(3)}, {0}, {308, NULL, HAS(1)});
    assert_fails(upload(ANY_VERSION, &err), ERR_DATA_LOSS, "2 bytes of it, after acknowledging 4");
    require(mock_saw(&server, 4, "DELETE /upload/it"));

    MOCK_START(&server, {200, NULL, SESSION}, {507, "{\"error\": {\"message\": \"disk full\"}}"});
    assert_fails(upload(ANY_VERSION, &err), ERR_RESOURCE_EXHAUSTED, "gs://b/o: disk full");

    store.patience_seconds = 0;
    MOCK_START(&server, {200, NULL, SESSION}, {308});
    assert_fails(upload(ANY_VERSION, &err), ERR_UNAVAILABLE, "takes no more");
}

static void changes_survive_a_lost_answer(void **state)
{
    struct err err;
    MOCK_START(&server, {0}, {409}, {409}, {0}, {404}, {200, "{\"rewriteToken\": \"t\"}"}, {0},
               {200, "{\"done\": true}"});
    assert_ok(store_make_bucket(&store, "gs://b", &err));
    assert_fails(store_make_bucket(&store, "gs://b", &err), ERR_ALREADY_EXISTS, "409");
    assert_ok(store_remove(&store, &object, &err));
    assert_ok(store_copy(&store, &object, "gs://c/d/e", &err));
    require(mock_saw(&server, 4, "DELETE /storage/v1/b/b/o/o?generation=7 "));
    require(mock_saw(&server, 7, "/rewriteTo/b/c/o/d%2Fe?sourceGeneration=7&rewriteToken=t "));
}

static bool lend_store(void *context, const char *uri, struct store *out, struct err *err)
{
    *out = store;
    return true;
}

static bool fetch_folder(struct mirror *mirror, struct path *folder, struct err *err)
{
    *mirror = (struct mirror){"/absent", lend_store};
    return mirror_locate(mirror, "gs://b/m", folder, err) &&
           mirror_fetch(mirror,
                        &(struct file_set){folder->text, (const char *[]){"**", NULL}, true}, err);
}

static void files_that_belong_together_are_fetched_again_if_one_changes(void **state)
{
    struct err err;
    struct mirror mirror;
    struct path folder;
    MOCK_START(&server, {200, "{\"items\": [" OBJECT("m/x/a") "]}"}, {404},
               {200, "{\"items\": [" OBJECT_WITH("m/x/a", "8", CRC) "]}"}, {200, "123456789"});
    assert_ok(fetch_folder(&mirror, &folder, &err));
    assert_holds(path_join(folder.text, "x/a").text, "123456789");
    require(mock_saw(&server, 3, "generation=8 "));
    mirror_fini(&mirror);
    assert_false(file_exists(mirror.root.text));
}

static void a_servers_names_cannot_lead_out_of_the_folder(void **state)
{
    struct err err;
    struct mirror mirror;
    struct path path;
    MOCK_START(&server, {200, "{\"items\": [" OBJECT("m/../../../a") "]}"}, {200, "123456789"});
    assert_fails(fetch_folder(&mirror, &path, &err), ERR_INVALID_ARGUMENT, "\"..\"");
    require(!mock_saw(&server, 1, ""));
    mirror_fini(&mirror);

    static const char *const names[] = {"../a", "a/../../b", "/a", "a//b", "./a", "a/.."};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_fails(transfer_destination("in", names[i], &path, &err), ERR_INVALID_ARGUMENT,
                     "cannot be a file in in");
    assert_ok(transfer_destination("in", "..a/.b/c..", &path, &err));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_listing_is_followed_through_empty_pages_and_failures),
        TEST(a_listing_that_makes_no_sense_is_refused),
        TEST(patience_runs_out),
        TEST(a_download_resumes_the_same_generation),
        TEST(a_download_that_goes_wrong_leaves_the_old_file),
        TEST(a_small_upload_is_one_request_with_its_checksum),
        TEST(a_failed_condition_is_told_from_our_own_lost_success),
        TEST(a_large_upload_goes_on_from_what_the_server_has),
        TEST(an_upload_that_the_server_has_lost_fails_and_is_cancelled),
        TEST(changes_survive_a_lost_answer),
        TEST(files_that_belong_together_are_fetched_again_if_one_changes),
        TEST(a_servers_names_cannot_lead_out_of_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
