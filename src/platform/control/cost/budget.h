/* budget.h: a sum that a project, or a user or a label in it, is meant to stay within.
 *
 * Threads: any, inside a transaction. Call control_wake after committing a change. */
#pragma once
#include "platform/control/cost/calendar.h"
#include "platform/db/projects.h"

#define BUDGETS_PER_PROJECT 100
#define BUDGET_MAX_THRESHOLDS 10

struct budget {
    int64_t id; /* 0 until it is stored */
    struct project project;
    char name[64];
    int64_t amount;
    enum period period;
    char user[256], label[520]; /* each "" unless it narrows the budget; a label is KEY=VALUE */
    bool is_hard;
    int thresholds[BUDGET_MAX_THRESHOLDS + 1]; /* percentages, rising; it ends in 0 */
    bool has_webhook;                          /* see webhook_store.h */

    struct days days; /* the present period */
    int64_t settled;  /* what stored usage comes to, in that period */
    bool is_holding;
};

/* A monthly one with the usual thresholds. Fails with INVALID_ARGUMENT. */
MUST_USE bool budget_init(struct budget *b, const struct project *project, const char *name,
                          struct err *err);
/* Changes what `settings` names, as docs/costs.md has it. Of a webhook it notes only whether
 * there is one. Fails with INVALID_ARGUMENT. */
MUST_USE bool budget_change(struct budget *b, const json_t *settings, struct err *err);

bool budget_load(struct txn *t, int64_t id, struct budget *b);
/* Fails with NOT_FOUND, and the nearest match. */
MUST_USE bool budget_find(struct txn *t, const struct project *project, const char *name,
                          struct budget *b, struct err *err);
/* Moves `b` to the next by id, in that project or with 0 in any. Start from an id of 0. */
bool budget_next(struct txn *t, int64_t project, struct budget *b);

/* Adds or replaces it, and counts what has been spent. */
MUST_USE bool budget_store(struct txn *t, struct budget *b, int64_t now, struct err *err);
void budget_remove(struct txn *t, const struct budget *b);
/* Moves it to the period that `now` is in. */
void budget_turn(struct txn *t, struct budget *b, int64_t now);

struct spending {
    int64_t spent, hourly;
};

struct spending budget_spending(struct txn *t, const struct budget *b, int64_t now);

struct budget_words {
    char text[1000];
};

/* the budget "gpus" of the project demo (500.00 USD a month for team=vision) */
struct budget_words budget_title(struct txn *t, const struct budget *b);

/* A new object, without the webhook. */
json_t *budget_describe(struct txn *t, const struct budget *b, int64_t now);
