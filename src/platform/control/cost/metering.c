#include "platform/control/cost/metering.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "platform/control/cost/accounts.h"
#include "platform/control/cost/books.h"
#include "platform/control/cost/idle.h"
#include "platform/control/cost/tab.h"

static struct allotment allotment_of(const struct replica_plan *replica, bool is_spot)
{
    struct allotment given = {.size = replica_plan_size(replica),
                              .accelerator_count = replica->accelerator_count,
                              .is_spot = is_spot};
    if (replica->machine_type)
        snprintf(given.machine_type, sizeof given.machine_type, "%s", replica->machine_type);
    if (replica->accelerator)
        snprintf(given.accelerator, sizeof given.accelerator, "%s", replica->accelerator);
    return given;
}

void metering_begin(struct txn *t, const struct yard *yard, const struct workload *w,
                    const struct roster *roster, int64_t now)
{
    struct tab tab = {.account = account_of_workload(t, w), .workload = w->id};
    if (!tab.account)
        return;
    snprintf(tab.pool, sizeof tab.pool, "%s", w->pool);
    for (size_t i = 0; i < roster->count; i++) {
        tab.position = (int64_t)i;
        tab.given = allotment_of(&roster->replicas[i], w->is_spot);
        tab.hourly = prices_hourly(&yard->prices, &yard->policy, &tab.given);
        tab_open(t, &tab);
    }
    idle_level(t, yard, now);
}

/* Nobody saw when a lost replica went, so it pays up to the last that was known of it. */
static int64_t end_of(const struct tab *tab, const struct replica_status *status)
{
    return status->end == END_LOST || status->end_time_us < status->start_time_us
               ? MAX(tab->since_us, status->end_time_us)
               : status->end_time_us;
}

static void follow(struct txn *t, const struct yard *yard, struct tab *tab,
                   const struct replica_status *status)
{
    bool has_started = !tab->since_us && status->start_time_us;
    if (has_started) {
        tab->since_us = status->start_time_us;
        tab_save(t, tab);
    }
    if (status->phase == REPLICA_ENDED) {
        int64_t end_us = end_of(tab, status);
        tab_close(t, tab, end_us);
        idle_level(t, yard, end_us ? end_us : timestamp_now());
    }
    if (has_started || status->phase == REPLICA_ENDED)
        books_touch(t);
}

void metering_follow(struct txn *t, const struct yard *yard, const struct attempt *a)
{
    struct tabs tabs = tabs_load(t, a->workload);
    for (struct tab *tab = tabs.items; tab < tabs.items + tabs.count; tab++)
        follow(t, yard, tab, &a->replicas[tab->position].status);
    free(tabs.items);
}

struct sighting {
    struct tab *tab;
    struct replica_status status;
    int64_t end_us; /* INT64_MAX if there is none, or nobody knows it */
};

static struct sighting look_at(struct txn *t, struct executor *e, struct tab *tab)
{
    struct sighting seen = {tab};
    struct cursor c = sql_query(t,
                                "SELECT job_id, attempt, name FROM workloads JOIN replicas "
                                "ON workload = id AND attempt = attempt_count "
                                "WHERE id = ? AND position = ?",
                                sql_int(tab->workload), sql_int(tab->position));
    if (cursor_next(&c))
        e->status(e, attempt_gang(cursor_text(&c, 0), (int)cursor_int(&c, 1)).text,
                  cursor_text(&c, 2), &seen.status);
    int64_t end_us = seen.status.phase == REPLICA_ENDED ? end_of(tab, &seen.status) : 0;
    seen.end_us = end_us ? end_us : INT64_MAX;
    return seen;
}

static int compare_ends(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    return (a->end_us > b->end_us) - (a->end_us < b->end_us);
}

void metering_catch_up(struct txn *t, const struct yard *yard)
{
    struct tabs tabs = tabs_load(t, TABS_OF_ALL);
    struct sighting *all = NEW_ARRAY(struct sighting, tabs.count + 1);
    size_t count = 0;
    for (struct tab *tab = tabs.items; tab < tabs.items + tabs.count; tab++)
        if (tab->workload != TAB_OF_POOL)
            all[count++] = look_at(t, yard->site.executor, tab);
    qsort(all, count, sizeof *all, compare_ends);
    for (size_t i = 0; i < count; i++)
        follow(t, yard, all[i].tab, &all[i].status);
    free(all);
    free(tabs.items);
}

void metering_settle(struct txn *t, const struct yard *yard, int64_t now)
{
    struct tabs tabs = tabs_load(t, TABS_OF_ALL);
    for (struct tab *tab = tabs.items; tab < tabs.items + tabs.count; tab++) {
        tab_settle(t, tab, MAX(now, tab->since_us));
        int64_t before = tab->hourly;
        tab->hourly = prices_hourly(&yard->prices, &yard->policy, &tab->given);
        if (tab->hourly != before)
            tab_save(t, tab);
    }
    free(tabs.items);
}
