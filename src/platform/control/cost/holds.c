#include "platform/control/cost/holds.h"

#include <stdio.h>

#include "base/mem.h"
#include "platform/control/workload.h"

struct holds {
    struct holds *next;
    int64_t budget, project;
    bool is_narrowed;
    char reason[1200];
};

static struct holds *new_hold(struct txn *t, const struct budget *b, struct holds *next)
{
    struct holds *h = NEW(struct holds);
    *h = (struct holds){next, b->id, b->project.number, *b->user || *b->label};
    bool turns = b->period != PERIOD_TOTAL;
    snprintf(h->reason, sizeof h->reason,
             "It is held, as %s is spent. It may run once the budget is raised%s%s%s.",
             budget_title(t, b).text, turns ? ", or from " : "",
             turns ? day_format(b->days.end).text : "", turns ? " (UTC)" : "");
    return h;
}

struct holds *holds_load(struct txn *t)
{
    struct holds *holds = NULL;
    struct budget b;
    struct cursor c = sql_query(t, "SELECT id FROM budgets WHERE is_holding ORDER BY id DESC");
    while (cursor_next(&c))
        if (budget_load(t, cursor_int(&c, 0), &b))
            holds = new_hold(t, &b, holds);
    return holds;
}

void holds_free(struct holds *holds)
{
    for (struct holds *next; holds; holds = next) {
        next = holds->next;
        free(holds);
    }
}

#define IS_COVERED                                                                                 \
    "NOT is_service AND "                                                                          \
    "EXISTS (SELECT 1 FROM coverage c WHERE c.budget = ?1 AND c.account = w.account)"

static bool covers(struct txn *t, const struct holds *h, int64_t workload)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM workloads w WHERE id = ?2 AND " IS_COVERED,
                                sql_int(h->budget), sql_int(workload));
    return cursor_next(&c);
}

const char *holds_reason(const struct holds *holds, struct txn *t, int64_t project,
                         int64_t workload)
{
    for (const struct holds *h = holds; h; h = h->next)
        if (h->project == project && (!h->is_narrowed || covers(t, h, workload)))
            return h->reason;
    return NULL;
}

static int64_t next_to_evict(struct txn *t, const struct budget *b, int64_t after)
{
    struct cursor c = sql_query(t,
                                "SELECT min(id) FROM workloads w INDEXED BY workloads_active "
                                "WHERE phase = 'active' AND id > ?2 AND NOT is_cancelled "
                                "AND eviction = '' AND " IS_COVERED,
                                sql_int(b->id), sql_int(after));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

bool holds_apply(struct txn *t, const struct yard *yard, struct budget *b, bool is_holding)
{
    bool has_news = b->is_holding != is_holding;
    b->is_holding = is_holding;
    if (has_news)
        sql_run(t, "UPDATE budgets SET is_holding = ? WHERE id = ?", sql_int(is_holding),
                sql_int(b->id));
    char reason[128];
    snprintf(reason, sizeof reason, "the budget \"%s\" is spent", b->name);
    struct workload w = {0};
    while (is_holding && workload_find(t, yard->kinds, next_to_evict(t, b, w.id), &w)) {
        workload_evict(t, &w, reason);
        has_news = true;
    }
    return has_news;
}
