/* The audit log, and the counting of refusals. Also run under ThreadSanitizer. */
#include "base/thread.h"
#include "base/timestamp.h"
#include "platform/access/refusals.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define START_US (INT64_C(1800000000) * SECOND_US)
#define FLOODERS 4
#define FLOOD 1500

static struct db *db;
static struct refusals *refusals;

static int set_up(void **state)
{
    static int serial;
    struct err err;
    assert_ok(db = db_open(scratch_path(path_format("%d.db", serial++).text).text, &err));
    refusals = refusals_new();
    return 0;
}

static int tear_down(void **state)
{
    refusals_free(refusals);
    db_close(db);
    return 0;
}

static json_t *read_page(struct audit_query query)
{
    struct err err;
    struct txn *t = db_begin_read(db);
    json_t *page = audit_list(t, &query);
    assert_ok(db_end(t, true, &err));
    return page;
}

static void assert_logged(const char *caller, size_t entry_count, uint64_t total)
{
    json_t *page = read_page((struct audit_query){.caller = caller, .page_size = SIZE_MAX}), *entry;
    size_t i;
    uint64_t sum = 0;
    json_array_foreach(json_object_get(page, "entries"), i, entry) {
        sum += json_get_count(entry, "count");
    }
    json_decref(page);
    assert_int_equal(i, entry_count);
    assert_int_equal(sum, total);
}

static void refuse(const char *caller, int resource, int64_t after_us)
{
    struct path path = path_format("/things/%d", resource);
    refusals_add(refusals, db, &(struct audit_record){caller, .resource = path.text},
                 START_US + after_us);
}

static void a_burst_is_counted_and_written_in_the_next_second(void **state)
{
    refuse(NULL, 1, 0);
    assert_logged(NULL, 1, 1);
    for (int i = 1; i < 100; i++)
        refuse(NULL, 1, i);
    refusals_catch_up(refusals, db, START_US + 100);
    assert_logged(NULL, 1, 5);
    refusals_catch_up(refusals, db, START_US + SECOND_US);
    assert_logged(NULL, 1, 100);
}

static void *flood(void *context)
{
    for (int i = 0; i < FLOOD; i++) {
        refuse(NULL, i, i * 1000);
        refusals_catch_up(refusals, db, START_US + i * 1000);
    }
    return NULL;
}

static void a_flood_keeps_its_count_and_hides_nobody_else(void **state)
{
    struct err err;
    pthread_t threads[FLOODERS];
    for (size_t i = 0; i < FLOODERS; i++)
        assert_ok(thread_start(&threads[i], "flood", flood, NULL, &err));
    for (size_t i = 0; i < FLOODERS; i++)
        pthread_join(threads[i], NULL);
    refuse("ana", 1, 0);
    refuse("ana", 2, 0);
    refusals_save(refusals, db);
    assert_logged("", REFUSALS_PER_CALLER + 1, FLOODERS * FLOOD);
    assert_logged("ana", 2, 2);

    refuse(NULL, FLOOD, REFUSALS_PERIOD_US + SECOND_US);
    assert_logged("", REFUSALS_PER_CALLER + 2, FLOODERS * FLOOD + 1);
}

static void refusals_wait_out_a_full_disk(void **state)
{
    refuse("ana", 1, 0);
    disk_limit(0);
    refuse("ana", 1, 1);
    refuse("ana", 2, 2);
    refuse("ana", 3, 2 * REFUSALS_PERIOD_US);
    disk_unlimit();
    assert_logged("ana", 1, 1);
    refusals_save(refusals, db);
    assert_logged("ana", 3, 4);
}

static void a_record_holds_no_token_no_control_character_and_no_novel(void **state)
{
    char novel[5000] = {0};
    for (size_t i = 0; i + 3 < sizeof novel; i += 3)
        memcpy(novel + i, (char[]){'\xe2', '\x82', '\xac'}, 3);
    struct arena arena = {0};
    struct audit_record clean = audit_clean(
        &arena, &(struct audit_record){.resource = "/tyd_data/tyd_0123456789abcdef0123/x",
                                       .peer = "a\nb\xff",
                                       .reason = novel});
    assert_string_equal(clean.resource, "/tyd_data/tyd_********************/x");
    assert_null(strpbrk(clean.peer, "\n\xff"));
    assert_string_equal(clean.caller, "");
    require(strlen(clean.reason) < 300 &&
            slice_ends_with(slice_of(clean.reason), SLICE("\u20ac...")));
    arena_fini(&arena);
}

static void pages_cover_a_projects_entries_once_newest_first(void **state)
{
    struct err err;
    struct txn *t = db_begin_write(db);
    for (int i = 0; i < 18; i++)
        audit_add_change(t, &(struct audit_record){.project = i % 2 ? "lab" : "demo"});
    assert_ok(db_end(t, true, &err));

    struct audit_query query = {.project = "demo", .page_size = 3};
    for (uint64_t expected = 17, pages = 1; pages <= 3; pages++) {
        json_t *page = read_page(query);
        for (size_t i = 0; i < 3; i++, expected -= 2)
            assert_int_equal(
                json_get_count(json_array_get(json_object_get(page, "entries"), i), "id"),
                expected);
        query.first_id = strtoll(json_get_string(page, "nextPageToken"), NULL, 10);
        assert_int_equal(query.first_id == 0, pages == 3);
        json_decref(page);
    }
}

static void a_refusal_that_is_written_late_is_listed_at_its_time(void **state)
{
    struct err err;
    struct txn *t = db_begin_write(db);
    audit_add_change(t, &(struct audit_record){"later"});
    assert_ok(db_end(t, true, &err));
    refusals_add(refusals, db, &(struct audit_record){"earlier"}, SECOND_US);

    struct audit_query query = {.page_size = 1};
    const char *callers[] = {"later", "earlier"};
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        json_t *page = read_page(query),
               *entry = json_array_get(json_object_get(page, "entries"), 0);
        assert_string_equal(json_get_string(entry, "caller"), callers[i]);
        query.first_id = strtoll(json_get_string(page, "nextPageToken"), NULL, 10);
        json_decref(page);
    }
}

#define WITH_DATABASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DATABASE(a_burst_is_counted_and_written_in_the_next_second),
        WITH_DATABASE(a_flood_keeps_its_count_and_hides_nobody_else),
        WITH_DATABASE(refusals_wait_out_a_full_disk),
        cmocka_unit_test(a_record_holds_no_token_no_control_character_and_no_novel),
        WITH_DATABASE(pages_cover_a_projects_entries_once_newest_first),
        WITH_DATABASE(a_refusal_that_is_written_late_is_listed_at_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
