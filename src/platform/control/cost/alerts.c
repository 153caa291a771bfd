#include "platform/control/cost/alerts.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/money.h"
#include "platform/control/cost/books.h"
#include "platform/control/cost/webhook_store.h"
#include "platform/control/yard.h"

#define FORMAT_VERSION 1
#define MOST_TRIES 60
#define LONGEST_PAUSE_SECONDS 3600
#define MOST_DESCRIBED 50

#define SAME_ALERT "budget = ? AND first_day = ? AND end_day = ? AND amount = ? AND percent = ?"

static json_t *new_body(struct txn *t, const struct budget *b, int percent, int64_t spent,
                        int64_t now)
{
    json_t *body = budget_describe(t, b, now);
    json_t *text =
        json_sprintf("%d%% of %s is spent: %s so far.%s", percent, budget_title(t, b).text,
                     money_format(spent, json_get_string(body, "currency")).text,
                     b->is_holding ? " Its jobs are held." : "");
    return json_pack("{si ss ss si so? so}", "version", FORMAT_VERSION, "id", entropy_text().text,
                     "time", timestamp_format(now).text, "percent", percent, "text", text, "budget",
                     body);
}

void alert_raise(struct txn *t, const struct budget *b, int percent, int64_t spent, int64_t now)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM alerts WHERE " SAME_ALERT, sql_int(b->id),
                                sql_int(b->days.first), sql_int(b->days.end), sql_int(b->amount),
                                sql_int(percent));
    if (cursor_next(&c))
        return;
    json_t *body = new_body(t, b, percent, spent, now);
    sql_run(t,
            "INSERT INTO alerts (budget, first_day, end_day, amount, percent, body, delivery, "
            "next_time) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            sql_int(b->id), sql_int(b->days.first), sql_int(b->days.end), sql_int(b->amount),
            sql_int(percent), sql_json(body), sql_text(b->has_webhook ? "PENDING" : "NONE"),
            sql_int(now));
    json_decref(body);
}

json_t *alerts_take_unlogged(struct txn *t)
{
    json_t *texts = json_array();
    struct cursor c = sql_query(
        t, "SELECT json_extract(body, '$.text') FROM alerts WHERE NOT is_logged ORDER BY id");
    while (cursor_next(&c))
        json_array_append_new(texts, json_of_slice(cursor_bytes(&c, 0)));
    if (json_array_size(texts))
        sql_run(t, "UPDATE alerts SET is_logged = 1 WHERE NOT is_logged");
    return texts;
}

int64_t alerts_next_delivery(struct txn *t)
{
    struct cursor c = sql_query(
        t, "SELECT next_time FROM alerts WHERE delivery = 'PENDING' ORDER BY next_time LIMIT 1");
    return cursor_next(&c) ? cursor_int(&c, 0) : INT64_MAX;
}

void alerts_redirect(struct txn *t, const struct budget *b)
{
    sql_run(
        t,
        "UPDATE alerts SET delivery = ?, next_time = 0 WHERE budget = ? AND delivery = 'PENDING'",
        sql_text(b->has_webhook ? "PENDING" : "NONE"), sql_int(b->id));
}

struct delivery {
    int64_t alert;
    int tries;
    char *body; /* NULL if none is due */
    struct budget budget;
};

/* Webhooks that have been failing go last, so that they hold up no others. */
static void find_due(struct txn *t, struct delivery *d)
{
    struct cursor c = sql_query(t,
                                "SELECT id, tries, body, budget FROM alerts a "
                                "WHERE delivery = 'PENDING' AND next_time <= ? ORDER BY "
                                "(SELECT max(tries) FROM alerts WHERE budget = a.budget "
                                "AND delivery = 'PENDING'), id LIMIT 1",
                                sql_int(timestamp_now()));
    if (!cursor_next(&c) || !budget_load(t, cursor_int(&c, 3), &d->budget))
        return;
    d->alert = cursor_int(&c, 0);
    d->tries = (int)cursor_int(&c, 1);
    d->body = mem_copy_string(cursor_text(&c, 2));
}

/* `problem` is NULL if it arrived. */
static bool record(struct db *db, const struct delivery *d, const struct err *problem,
                   struct err *err)
{
    bool is_last = d->tries + 1 >= MOST_TRIES;
    if (problem && (d->tries == 0 || is_last))
        log_warning("the webhook of the budget \"%s\" of the project %s failed, and %s: %s",
                    d->budget.name, d->budget.project.id,
                    is_last ? "an alert is given up" : "will be tried again", problem->message);
    int64_t pause_seconds = MIN(1 << MIN(d->tries, 30), LONGEST_PAUSE_SECONDS);
    const char *state = !problem ? "DELIVERED" : is_last ? "FAILED" : "PENDING";
    struct txn *t = db_begin_write(db);
    sql_run(t,
            "UPDATE alerts SET delivery = ?, tries = tries + 1, next_time = ?, problem = ? "
            "WHERE id = ? AND delivery = 'PENDING'",
            sql_text(state), sql_int(timestamp_now() + pause_seconds * SECOND_US),
            sql_text(problem ? problem->message : ""), sql_int(d->alert));
    books_touch(t);
    return db_end(t, true, err);
}

bool alerts_deliver(const struct yard *yard, const char *key, const atomic_bool *is_stopping,
                    struct err *err)
{
    bool ok = true;
    for (bool is_due = true; ok && is_due && !*is_stopping;) {
        struct delivery d = {0};
        struct txn *t = db_begin_read(yard->site.db);
        find_due(t, &d);
        is_due = d.body != NULL;
        struct webhook hook;
        struct err problem;
        bool has_hook = is_due && webhook_load(t, yard, &d.budget, &hook, &problem);
        if ((ok = db_end(t, true, err)) && is_due) {
            bool has_arrived = has_hook && webhook_post(yard->site.proxy, &hook, slice_of(d.body),
                                                        is_stopping, &problem);
            if (has_arrived || !*is_stopping)
                ok = record(yard->site.db, &d, has_arrived ? NULL : &problem, err);
        }
        free(d.body);
    }
    return ok;
}

json_t *alerts_describe(struct txn *t, const struct budget *b, bool shows_problems)
{
    json_t *alerts = json_array();
    struct cursor c = sql_query(t,
                                "SELECT body, delivery, tries, problem FROM alerts "
                                "WHERE budget = ? ORDER BY id DESC LIMIT ?",
                                sql_int(b->id), sql_int(MOST_DESCRIBED));
    while (cursor_next(&c)) {
        json_t *alert = cursor_new_json(&c, 0);
        json_object_del(alert, "version");
        json_object_del(alert, "budget");
        json_object_set_new(alert, "delivery", json_string(cursor_text(&c, 1)));
        json_object_set_new(alert, "tries", json_integer(cursor_int(&c, 2)));
        if (shows_problems && *cursor_text(&c, 3))
            json_object_set_new(alert, "problem", json_of_slice(cursor_bytes(&c, 3)));
        json_array_append_new(alerts, alert);
    }
    return alerts;
}
