/* bursar.h: the reconciler that settles tabs, and acts on budgets.
 *
 * It works out when spending at the present rate will reach the next threshold, and wakes then. */
#pragma once
#include "platform/control/cost/budget.h"
#include "platform/control/reconciler.h"

extern const struct reconciler bursar;

struct review {
    int64_t next_us; /* when another is needed, if nothing changes; start it at INT64_MAX */
    bool has_news;   /* for the queue */
};

/* Turns a budget's period, raises its alerts and holds its jobs. Any thread. */
void bursar_review(struct txn *t, const struct yard *yard, struct budget *b, int64_t now,
                   struct review *review);
