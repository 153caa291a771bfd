#include "platform/control/cost/bursar.h"

#include "base/log.h"
#include "base/mem.h"
#include "platform/control/cost/alerts.h"
#include "platform/control/cost/books.h"
#include "platform/control/cost/holds.h"
#include "platform/control/cost/idle.h"
#include "platform/control/cost/metering.h"
#include "platform/control/cost/webhook_store.h"

/* A replica that is lost goes uncharged for this long at most. */
#define SETTLE_US (60 * SECOND_US)

/* It starts from zeros, so the first look at the books settles every tab, and so applies any new
 * prices. */
struct state {
    int64_t revision;
    int64_t settle_us, review_us, delivery_us; /* when each is next due */
};

static void expect(struct review *review, struct spending s, int64_t sum, int64_t now)
{
    if (s.hourly <= 0 || s.spent >= sum)
        return;
    __int128_t wait_us = ((__int128_t)(sum - s.spent) * HOUR_US + s.hourly - 1) / s.hourly;
    review->next_us = (int64_t)MIN((__int128_t)review->next_us, now + wait_us);
}

void bursar_review(struct txn *t, const struct yard *yard, struct budget *b, int64_t now,
                   struct review *review)
{
    budget_turn(t, b, now);
    review->next_us = MIN(review->next_us, b->days.end * DAY_US);
    struct spending s = budget_spending(t, b, now);
    review->has_news |= holds_apply(t, yard, b, b->is_hard && s.spent >= b->amount);
    for (const int *percent = b->thresholds; *percent; percent++) {
        int64_t sum = (int64_t)MIN(((__int128_t)b->amount * *percent + 99) / 100, INT64_MAX);
        if (s.spent >= sum)
            alert_raise(t, b, *percent, s.spent, now);
        expect(review, s, sum, now);
    }
    if (b->is_holding)
        alert_raise(t, b, 100, s.spent, now);
    if (b->is_hard)
        expect(review, s, b->amount, now);
}

static bool go_over_books(const struct yard *yard, struct state *state, struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    int64_t now = timestamp_now();
    struct state next = {.settle_us = MIN(state->settle_us, now + SETTLE_US)};
    if (now >= next.settle_us) {
        metering_settle(t, yard, now);
        next.settle_us = now + SETTLE_US;
    }
    idle_level(t, yard, now);
    struct review review = {next.settle_us};
    for (struct budget b = {0}; budget_next(t, 0, &b);)
        bursar_review(t, yard, &b, now, &review);
    json_t *texts = alerts_take_unlogged(t);
    next.review_us = review.next_us;
    next.delivery_us = alerts_next_delivery(t);
    next.revision = books_of(t).revision;

    bool ok = db_end(t, true, err);
    for (size_t i = 0; ok && i < json_array_size(texts); i++)
        log_warning("%s", json_string_value(json_array_get(texts, i)));
    json_decref(texts);
    if (ok)
        *state = next;
    if (ok && review.has_news)
        control_wake(yard->control);
    return ok;
}

/* With no budget and no pool, a job's start or end leaves nothing to do. */
static bool has_changed(struct txn *t, const struct state *state)
{
    if (books_of(t).revision == state->revision)
        return false;
    struct cursor c = sql_query(t, "SELECT 1 FROM budgets UNION ALL SELECT 1 FROM reservations "
                                   "UNION ALL SELECT 1 FROM tabs WHERE workload = 0");
    return state->delivery_us != INT64_MAX || cursor_next(&c);
}

static bool step(const struct yard *yard, void *context, double *due, struct err *err)
{
    struct state *state = context;
    int64_t now = timestamp_now();
    bool has_clock_gone_back = state->settle_us > now + SETTLE_US;
    struct txn *t = db_begin_read(yard->site.db);
    bool is_due = now >= state->review_us || has_clock_gone_back || has_changed(t, state);
    if (!db_end(t, true, err) || (is_due && !go_over_books(yard, state, err)))
        return false;
    int64_t next_us = state->review_us;
    if (state->delivery_us <= timestamp_now())
        chores_start(yard->chores, alerts_deliver, "the delivery of budgets' alerts");
    else
        next_us = MIN(next_us, state->delivery_us);
    *due = MIN(*due, timestamp_on_clock(next_us));
    return true;
}

/* Before the queue's first pass, so that no job starts on a budget that was spent meanwhile. */
static bool catch_up(const struct yard *yard, struct state *state, struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    metering_catch_up(t, yard);
    if (!db_end(t, true, err) || !go_over_books(yard, state, err))
        return false;
    t = db_begin_write(yard->site.db);
    return db_end(t, webhooks_seal(t, yard, err), err);
}

static void *start(const struct yard *yard, struct err *err)
{
    const struct prices *prices = &yard->prices;
    for (size_t i = 0; prices->currency && i < yard->policy.accelerator_kinds; i++)
        if (!json_object_get(prices->accelerators, yard->policy.accelerators[i].name))
            log_warning("prices.accelerators has no price for %s, so it costs nothing",
                        yard->policy.accelerators[i].name);
    struct txn *t = db_begin_write(yard->site.db);
    if (!db_end(t, books_open(t, prices, err), err))
        return NULL;
    struct state *state = NEW(struct state);
    if (!catch_up(yard, state, err)) /* a server must start on a full disk too */
        log_warning("costs and budgets are not up to date: %s", err->message);
    return state;
}

const struct reconciler bursar = {"costs and budgets", step, start, free};
