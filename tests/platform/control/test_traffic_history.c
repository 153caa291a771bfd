/* Tallies, their percentiles, and how long they and events are kept. */
#include "base/timestamp.h"
#include "platform/control/serving/tally.h"
#include "platform/control/serving/timeline.h"
#include "platform/control/serving/traffic_history.h"
#include "platform/db/resources.h"
#include "support/messages.h"
#include "support/scratch.h"

#define ENDPOINT "projects/1/locations/r/endpoints/e"
#define HOUR_US (3600 * SECOND_US)

struct store {
    struct db *db;
    struct txn *txn;
};

static int open_store(void **state)
{
    struct store *s = *state = NEW(struct store);
    struct err err;
    assert_ok(s->db = db_open(scratch_path("history.db").text, &err));
    s->txn = db_begin_write(s->db);
    json_t *endpoint = json_pack("{ss}", "name", ENDPOINT);
    assert_ok(resource_insert(s->txn, endpoint, &err));
    json_decref(endpoint);
    return 0;
}

static int close_store(void **state)
{
    struct store *s = *state;
    struct err err;
    resource_delete(s->txn, ENDPOINT);
    assert_ok(db_end(s->txn, true, &err));
    db_close(s->db);
    free(s);
    return 0;
}

static void percentiles_are_the_bounds_of_their_buckets(void **state)
{
    struct model_traffic before = {.answered = 5, .latency = {[3] = 5}};
    struct model_traffic now = {
        .answered = 104, .failed = 1, .latency = {[3] = 55, [20] = 40, [40] = 9, [95] = 1}};
    assert_null(tally_since(&before, &before));
    json_t *tally = tally_since(&now, &before), *shown = tally_present(tally);
    const json_t *latency = json_object_get(shown, "latency");
    assert_int_equal(json_get_count(shown, "requests"), 100);
    assert_float_equal(json_get_number(latency, "p50"), latency_bucket_seconds(3), 1e-6);
    assert_float_equal(json_get_number(latency, "p90"), latency_bucket_seconds(20), 1e-6);
    assert_float_equal(json_get_number(latency, "p99"), latency_bucket_seconds(40), 1e-6);
    assert_true(json_get_number(latency, "max") > latency_bucket_seconds(94));
    json_decref(shown);
    json_decref(tally);

    tally = tally_since(&before, &now); /* the router's counts have started again */
    assert_int_equal(json_get_count(tally, "answered"), 5);
    json_decref(tally);
}

static void check_history(struct txn *t, int64_t since_us, int64_t step, uint64_t requests)
{
    json_t *history = traffic_history_read(t, ENDPOINT, "1", since_us, 1), *interval;
    uint64_t sum = 0;
    size_t i;
    json_array_foreach(json_object_get(history, "intervals"), i, interval)
        sum += json_get_count(interval, "requests");
    const json_t *total = json_array_get(json_object_get(history, "totals"), 0);
    assert_int_equal(sum, requests);
    assert_int_equal(json_get_count(total, "requests"), requests);
    assert_int_equal(json_get_count(history, "stepSeconds"), step);
    json_decref(history);
}

static void old_traffic_grows_coarse_and_then_goes(void **state)
{
    struct txn *t = ((struct store *)*state)->txn;
    json_t *tally = json_quoted("{'answered': 1, 'latency': {'100': 1}}");
    int64_t now = timestamp_now();
    for (int64_t hours = 40 * INT64_C(24); hours >= 0; hours--)
        for (int i = 0; i < 3; i++)
            traffic_history_add(t, ENDPOINT, i ? "1" : "2", now - hours * HOUR_US, tally);
    json_decref(tally);
    check_history(t, now - 5 * HOUR_US / 2, 10, 6);
    check_history(t, now - 99 * HOUR_US / 2, 600, 100);
    check_history(t, 0, 1800, 2 * UINT64_C(30) * 24);
    struct cursor c = sql_query(t, "SELECT count(*) FROM traffic_spans WHERE span = 10");
    assert_true(cursor_next(&c) && cursor_int(&c, 0) <= 50);
}

static void only_the_newest_events_are_kept(void **state)
{
    struct txn *t = ((struct store *)*state)->txn;
    for (int i = 0; i < TIMELINE_MAX_EVENTS + 5; i++)
        timeline_add(t, ENDPOINT, "1", EVENT_SCALED, i, "To %d.", i);
    timeline_add(t, ENDPOINT "-gone", "1", EVENT_SCALED, 0, "Too late.");
    json_t *events = timeline_events(t, ENDPOINT, "", 0);
    assert_int_equal(json_array_size(events), TIMELINE_MAX_EVENTS);
    assert_string_equal(json_get_string(json_array_get(events, 0), "message"), "To 5.");
    json_decref(events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_the_bounds_of_their_buckets),
        cmocka_unit_test_setup_teardown(old_traffic_grows_coarse_and_then_goes, open_store,
                                        close_store),
        cmocka_unit_test_setup_teardown(only_the_newest_events_are_kept, open_store, close_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
