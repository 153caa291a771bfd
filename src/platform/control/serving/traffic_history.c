#include "platform/control/serving/traffic_history.h"

#include "base/timestamp.h"
#include "platform/control/serving/tally.h"

#define DAY_SECONDS INT64_C(86400)
#define SCREENFUL 24
#define MAX_INTERVALS 2000

static const struct grain {
    int64_t span_seconds, keep_seconds;
} fine = {HISTORY_FINEST_SECONDS, DAY_SECONDS}, coarse = {600, 30 * DAY_SECONDS};

static int64_t start_of(int64_t time_us, int64_t span_seconds)
{
    return time_us - time_us % (span_seconds * SECOND_US);
}

static void add_to_span(struct txn *t, const struct grain *grain, const char *endpoint,
                        const char *model, int64_t time_us, const json_t *tally)
{
    struct sql_value name = sql_text(endpoint), span = sql_int(grain->span_seconds);
    struct sql_value start = sql_int(start_of(time_us, grain->span_seconds));
    struct cursor c = sql_query(
        t, "SELECT tally FROM traffic_spans WHERE (endpoint, span, time, model) = (?, ?, ?, ?)",
        name, span, start, sql_text(model));
    json_t *sum = cursor_next(&c) ? cursor_new_json(&c, 0) : json_object();
    tally_add(sum, tally);
    sql_run(t,
            "INSERT OR REPLACE INTO traffic_spans SELECT name, ?, ?, ?, ? "
            "FROM resources WHERE name = ?",
            span, start, sql_text(model), sql_json(sum), name);
    json_decref(sum);
    sql_run(t, "DELETE FROM traffic_spans WHERE endpoint = ? AND span = ? AND time < ?", name, span,
            sql_int(time_us - grain->keep_seconds * SECOND_US));
}

void traffic_history_add(struct txn *t, const char *endpoint, const char *model, int64_t time_us,
                         const json_t *tally)
{
    add_to_span(t, &fine, endpoint, model, time_us, tally);
    add_to_span(t, &coarse, endpoint, model, time_us, tally);
}

/* The times of the first and the last span that has anything. Both are 0 if none has. */
struct extent {
    int64_t first_us, last_us;
};

static struct extent extent_of(struct txn *t, const char *endpoint, const struct grain *grain,
                               int64_t since_us)
{
    struct cursor c = sql_query(t,
                                "SELECT min(time), max(time) FROM traffic_spans "
                                "WHERE endpoint = ? AND span = ? AND time >= ?",
                                sql_text(endpoint), sql_int(grain->span_seconds),
                                sql_int(start_of(since_us, grain->span_seconds)));
    return cursor_next(&c) ? (struct extent){cursor_int(&c, 0), cursor_int(&c, 1)}
                           : (struct extent){0};
}

static int64_t choose_step(int64_t asked, const struct grain *grain, struct extent extent)
{
    static const int64_t round_steps[] = {10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 86400};
    int64_t seconds = (extent.last_us - extent.first_us) / SECOND_US;
    for (size_t i = 0; !asked && i < COUNT_OF(round_steps); i++)
        if (round_steps[i] * SCREENFUL > seconds || i + 1 == COUNT_OF(round_steps))
            asked = round_steps[i];
    return ROUND_UP(CLAMP(asked, seconds / MAX_INTERVALS + 1, coarse.keep_seconds),
                    grain->span_seconds);
}

static void add_for_model(json_t *sums, const char *model, const json_t *tally)
{
    if (!json_object_get(sums, model))
        json_object_set_new(sums, model, json_object());
    tally_add(json_object_get(sums, model), tally);
}

/* Moves each model's sum to the list. `time_us` is 0 for totals. */
static void present_sums(json_t *sums, int64_t time_us, int64_t seconds, json_t *list)
{
    int64_t now = timestamp_now(), end_us = MIN(time_us + seconds * SECOND_US, now);
    const char *model;
    json_t *sum;
    json_object_foreach(sums, model, sum) {
        json_t *entry = json_pack("{ss}", "deployedModelId", model);
        if (time_us)
            json_object_update_new(entry,
                                   json_pack("{ss ss}", "time", timestamp_format(time_us).text,
                                             "endTime", timestamp_format(end_us).text));
        json_object_update_new(entry, tally_present(sum));
        json_array_append_new(list, entry);
    }
    json_object_clear(sums);
}

json_t *traffic_history_read(struct txn *t, const char *endpoint, const char *model,
                             int64_t since_us, int64_t step_seconds)
{
    int64_t fine_since_us = timestamp_now() - fine.keep_seconds * SECOND_US;
    struct extent all = extent_of(t, endpoint, &coarse, since_us);
    bool is_recent = MAX(since_us, all.first_us) >= fine_since_us - coarse.span_seconds * SECOND_US;
    const struct grain *grain = is_recent ? &fine : &coarse;
    int64_t step = choose_step(step_seconds, grain, extent_of(t, endpoint, grain, since_us));

    json_t *intervals = json_array(), *totals = json_array();
    json_t *in_step = json_object(), *in_all = json_object();
    int64_t step_us = 0;
    struct cursor c = sql_query(t,
                                "SELECT time, model, tally FROM traffic_spans WHERE endpoint = ? "
                                "AND span = ? AND time >= ? AND ? IN ('', model) ORDER BY time",
                                sql_text(endpoint), sql_int(grain->span_seconds),
                                sql_int(start_of(since_us, grain->span_seconds)), sql_text(model));
    while (cursor_next(&c)) {
        if (start_of(cursor_int(&c, 0), step) != step_us)
            present_sums(in_step, step_us, step, intervals);
        step_us = start_of(cursor_int(&c, 0), step);
        json_t *tally = cursor_new_json(&c, 2);
        add_for_model(in_step, cursor_text(&c, 1), tally);
        add_for_model(in_all, cursor_text(&c, 1), tally);
        json_decref(tally);
    }
    present_sums(in_step, step_us, step, intervals);
    present_sums(in_all, 0, 0, totals);
    json_decref(in_step);
    json_decref(in_all);
    return json_pack("{sI so so}", "stepSeconds", (json_int_t)step, "intervals", intervals,
                     "totals", totals);
}
