#include "platform/control/cost/metering.h"

#include <stdio.h>
#include <stdlib.h>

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

void metering_follow(struct txn *t, const struct yard *yard, const struct attempt *a)
{
    struct tabs tabs = tabs_load(t, a->workload);
    for (struct tab *tab = tabs.items; tab < tabs.items + tabs.count; tab++) {
        const struct replica_status *status = &a->replicas[tab->position].status;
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
