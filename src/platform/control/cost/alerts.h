/* alerts.h: what is said when a budget reaches a threshold.
 *
 * Invariant: there is one alert for each budget, period, amount and threshold. It is stored before
 * it is told, and a webhook gets it at least once, or is given up on after about two days.
 *
 * Threads: any, inside a transaction, but for the chore. */
#pragma once
#include "platform/control/chores.h"
#include "platform/control/cost/budget.h"

/* Does nothing if it has been raised before. */
void alert_raise(struct txn *t, const struct budget *b, int percent, int64_t spent, int64_t now);

/* A new array of the texts that have yet to be logged, which now count as logged. */
json_t *alerts_take_unlogged(struct txn *t);

int64_t alerts_next_delivery(struct txn *t); /* when one is next due; INT64_MAX if none is */
chore_function alerts_deliver;               /* those that are */
/* For a budget whose webhook has changed: what is undelivered is tried at once, or given up. */
void alerts_redirect(struct txn *t, const struct budget *b);

/* A new array of the latest. Why a delivery failed can name the webhook's host. */
json_t *alerts_describe(struct txn *t, const struct budget *b, bool shows_problems);
