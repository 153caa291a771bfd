/* tab.h: a charge that is still running, and how it becomes stored usage.
 *
 * Invariants:
 *  1. What a tab ran up before its `since_us` is in `usage`, and nothing later is. The two change
 *     in one transaction, so nothing is lost or counted twice, wherever the server dies.
 *  2. The charges of two spans add up to exactly that of their union, so it makes no difference
 *     when, or how often, a tab is settled.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/cost/calendar.h"
#include "platform/control/cost/prices.h"
#include "platform/db/db.h"

#define TAB_OF_POOL 0 /* as its workload: it is for a pool's idle room */
#define TABS_OF_ALL (-1)

struct tab {
    int64_t id, account;
    int64_t workload, position; /* of its replica, or of a pool's part in "resourcePools" */
    char pool[256];
    struct allotment given;
    int64_t hourly;
    int64_t since_us; /* 0 until it runs */
};

struct tabs {
    struct tab *items; /* a new array */
    size_t count;
};

struct tabs tabs_load(struct txn *t, int64_t workload);

void tab_open(struct txn *t, const struct tab *tab);
void tab_save(struct txn *t, const struct tab *tab); /* its price and its time */
/* Both charge up to `time_us`. A time before `since_us` gives back what was charged past it. */
void tab_settle(struct txn *t, struct tab *tab, int64_t time_us);
void tab_close(struct txn *t, struct tab *tab, int64_t time_us);

struct charge {
    int64_t cost, replica_ms, cpu_ms, gib_ms, accelerator_ms;
};

/* What it runs up within those days, from `since_us` until `now`. */
struct charge tab_pending(const struct tab *tab, struct days days, int64_t now);
int64_t cost_pending(int64_t hourly, int64_t since_us, struct days days, int64_t now);
