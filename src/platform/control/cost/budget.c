#include "platform/control/cost/budget.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/money.h"
#include "base/text.h"
#include "platform/control/cost/books.h"
#include "platform/control/cost/tab.h"

static json_t *new_thresholds(const struct budget *b)
{
    json_t *list = json_array();
    for (const int *percent = b->thresholds; *percent; percent++)
        json_array_append_new(list, json_integer(*percent));
    return list;
}

bool budget_load(struct txn *t, int64_t id, struct budget *b)
{
    struct cursor c = sql_query(
        t,
        "SELECT project, name, amount, period, user, label, is_hard, thresholds, has_webhook, "
        "first_day, end_day, settled, is_holding FROM budgets WHERE id = ?",
        sql_int(id));
    if (!cursor_next(&c))
        return false;
    *b = (struct budget){.id = id,
                         .amount = cursor_int(&c, 2),
                         .is_hard = cursor_int(&c, 6),
                         .has_webhook = cursor_int(&c, 8),
                         .days = {cursor_int(&c, 9), cursor_int(&c, 10)},
                         .settled = cursor_int(&c, 11),
                         .is_holding = cursor_int(&c, 12)};
    snprintf(b->name, sizeof b->name, "%s", cursor_text(&c, 1));
    snprintf(b->user, sizeof b->user, "%s", cursor_text(&c, 4));
    snprintf(b->label, sizeof b->label, "%s", cursor_text(&c, 5));
    json_t *thresholds = cursor_new_json(&c, 7);
    for (size_t i = 0; i < BUDGET_MAX_THRESHOLDS; i++)
        b->thresholds[i] = (int)json_integer_value(json_array_get(thresholds, i));
    json_decref(thresholds);
    struct err unknown;
    return period_parse(cursor_text(&c, 3), &b->period, &unknown) &&
           project_find_by_number(t, cursor_int(&c, 0), &b->project);
}

bool budget_find(struct txn *t, const struct project *project, const char *name, struct budget *b,
                 struct err *err)
{
    struct arena names = {0};
    struct nearest nearest = {.word = slice_of(name)};
    struct cursor c =
        sql_query(t, "SELECT id, name FROM budgets WHERE project = ?", sql_int(project->number));
    bool is_found = false;
    while (!is_found && cursor_next(&c)) {
        is_found = strcmp(cursor_text(&c, 1), name) == 0 && budget_load(t, cursor_int(&c, 0), b);
        nearest_offer(&nearest, arena_copy(&names, cursor_bytes(&c, 1)));
    }
    if (!is_found) {
        err_format(err, ERR_NOT_FOUND, "the project %s has no budget \"%s\"", project->id,
                   text_shown(nearest.word).text);
        nearest_suggest(&nearest, err);
    }
    arena_fini(&names);
    return is_found;
}

bool budget_next(struct txn *t, int64_t project, struct budget *b)
{
    struct cursor c =
        sql_query(t, "SELECT id FROM budgets WHERE id > ? AND ? IN (0, project) ORDER BY id",
                  sql_int(b->id), sql_int(project));
    return cursor_next(&c) && budget_load(t, cursor_int(&c, 0), b);
}

/* It holds the write lock, and a budget for a whole project need not visit each job's account. */
static int64_t sum_usage(struct txn *t, const struct budget *b, struct days days)
{
    struct sql_value project = sql_int(b->project.number);
    struct cursor c =
        *b->user || *b->label
            ? sql_query(t,
                        "SELECT sum(cost) FROM usage JOIN coverage USING (account) "
                        "WHERE project = ? AND day >= ? AND day < ? AND budget = ?",
                        project, sql_int(days.first), sql_int(days.end), sql_int(b->id))
            : sql_query(t, "SELECT sum(cost) FROM usage WHERE project = ? AND day >= ? AND day < ?",
                        project, sql_int(days.first), sql_int(days.end));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static bool is_current(const struct budget *b, int64_t now)
{
    return now / DAY_US >= b->days.first && now / DAY_US < b->days.end;
}

void budget_turn(struct txn *t, struct budget *b, int64_t now)
{
    if (is_current(b, now))
        return;
    b->days = period_around(b->period, now);
    b->settled = sum_usage(t, b, b->days);
    sql_run(t, "UPDATE budgets SET first_day = ?, end_day = ?, settled = ? WHERE id = ?",
            sql_int(b->days.first), sql_int(b->days.end), sql_int(b->settled), sql_int(b->id));
}

static bool check_is_new(struct txn *t, const struct budget *b, struct err *err)
{
    struct cursor c = sql_query(t, "SELECT sum(name = ?), count(*) FROM budgets WHERE project = ?",
                                sql_text(b->name), sql_int(b->project.number));
    if (cursor_next(&c) && cursor_int(&c, 0))
        return err_set(err, ERR_ALREADY_EXISTS, "the project %s already has a budget \"%s\"",
                       b->project.id, b->name);
    return cursor_int(&c, 1) < BUDGETS_PER_PROJECT ||
           err_set(err, ERR_RESOURCE_EXHAUSTED, "a project may have at most %d budgets",
                   BUDGETS_PER_PROJECT);
}

bool budget_store(struct txn *t, struct budget *b, int64_t now, struct err *err)
{
    if (!b->id && !check_is_new(t, b, err))
        return false;
    json_t *thresholds = new_thresholds(b);
    /* With no period it is counted afresh, which it must be if it covers anything else now. */
    struct cursor c = sql_query(
        t,
        "INSERT INTO budgets (project, name, amount, period, user, label, is_hard, thresholds, "
        "has_webhook, first_day, end_day, settled, is_holding) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 0, 0, 0, 0) "
        "ON CONFLICT DO UPDATE SET amount = ?3, period = ?4, user = ?5, label = ?6, "
        "is_hard = ?7, thresholds = ?8, has_webhook = ?9, "
        "end_day = iif((period, user, label) = (?4, ?5, ?6), end_day, 0) RETURNING id",
        sql_int(b->project.number), sql_text(b->name), sql_int(b->amount),
        sql_text(period_name(b->period)), sql_text(b->user), sql_text(b->label),
        sql_int(b->is_hard), sql_json(thresholds), sql_int(b->has_webhook));
    int64_t id = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    sql_finish(c);
    json_decref(thresholds);
    budget_load(t, id, b);
    budget_turn(t, b, now);
    books_touch(t);
    return true;
}

void budget_remove(struct txn *t, const struct budget *b)
{
    sql_run(t, "DELETE FROM budgets WHERE id = ?", sql_int(b->id));
    books_touch(t);
}

struct spending budget_spending(struct txn *t, const struct budget *b, int64_t now)
{
    struct days days = period_around(b->period, now);
    struct spending s = {is_current(b, now) ? b->settled : sum_usage(t, b, days)};
    struct cursor c = sql_query(
        t,
        "SELECT hourly, since FROM tabs t WHERE since AND hourly "
        "AND EXISTS (SELECT 1 FROM coverage c WHERE c.budget = ? AND c.account = t.account)",
        sql_int(b->id));
    while (cursor_next(&c)) {
        s.spent += cost_pending(cursor_int(&c, 0), cursor_int(&c, 1), days, now);
        s.hourly += cursor_int(&c, 0);
    }
    return s;
}

struct budget_words budget_title(struct txn *t, const struct budget *b)
{
    struct budget_words words;
    snprintf(words.text, sizeof words.text,
             "the budget \"%s\" of the project %s (%s %s %s%s%s%s%s)", b->name, b->project.id,
             money_format(b->amount, books_of(t).currency).text,
             b->period == PERIOD_TOTAL ? "in" : "a", period_name(b->period),
             *b->user || *b->label ? " for " : "", text_shown(slice_of(b->user)).text,
             *b->user && *b->label ? " with " : "", text_shown(slice_of(b->label)).text);
    return words;
}

static void set_unless_empty(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, json_string(text));
}

json_t *budget_describe(struct txn *t, const struct budget *b, int64_t now)
{
    struct spending s = budget_spending(t, b, now);
    struct days days = period_around(b->period, now);
    json_t *out = json_pack("{ss ss ss sI sI sI ss sb sb so sb}", "name", b->name, "project",
                            b->project.id, "currency", books_of(t).currency, "amountMicros",
                            b->amount, "spentMicros", s.spent, "hourlyMicros", s.hourly, "period",
                            period_name(b->period), "hard", b->is_hard, "isHolding", b->is_holding,
                            "thresholds", new_thresholds(b), "hasWebhook", b->has_webhook);
    if (b->period != PERIOD_TOTAL) {
        set_unless_empty(out, "firstDay", day_format(days.first).text);
        set_unless_empty(out, "lastDay", day_format(days.end - 1).text);
    }
    set_unless_empty(out, "user", b->user);
    set_unless_empty(out, "label", b->label);
    return out;
}
