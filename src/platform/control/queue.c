#include "platform/control/queue.h"

#include <stdio.h>

#define MAX_LENDING_DEPTH 4 /* so that a job which submits itself cannot fill the machine */
#define ANNOUNCE_AT_ONCE 32
#define MOST_COUNTED 1000

struct usage {
    uint64_t count;
    struct machine_size held;
};

static struct usage measure_usage(struct txn *t, const struct policy *p, bool of_services)
{
    struct cursor c = sql_query(
        t,
        "SELECT count(*), sum(min(millicpus, ?)), sum(min(memory_bytes, ?)) "
        "FROM workloads INDEXED BY workloads_active WHERE phase = 'active' AND is_service = ?",
        sql_int(p->machine.millicpus), sql_int(p->machine.memory_bytes), sql_int(of_services));
    if (!cursor_next(&c))
        return (struct usage){0};
    return (struct usage){(uint64_t)cursor_int(&c, 0), {cursor_int(&c, 1), cursor_int(&c, 2)}};
}

static int64_t count_fitting(const struct policy *p, struct machine_size budget, struct usage usage,
                             struct machine_size asked)
{
    struct machine_size charge = policy_charge(p, asked);
    int64_t by_cpus = (budget.millicpus - usage.held.millicpus) / MAX(charge.millicpus, 1);
    int64_t by_memory =
        (budget.memory_bytes - usage.held.memory_bytes) / MAX(charge.memory_bytes, 1);
    return MAX(MIN(by_cpus, by_memory), 0);
}

static bool has_room(const struct policy *p, struct usage usage, struct machine_size asked)
{
    return usage.count < p->max_running && count_fitting(p, p->budget, usage, asked) > 0;
}

int64_t queue_room_for_services(struct txn *t, const struct policy *p, struct machine_size asked)
{
    return count_fitting(p, p->serving_budget, measure_usage(t, p, true), asked);
}

static int64_t next_service(struct txn *t, const struct policy *p)
{
    struct cursor c = sql_query(
        t, "SELECT id, millicpus, memory_bytes FROM workloads INDEXED BY "
           "workloads_waiting_services WHERE phase = 'waiting' AND is_service ORDER BY id");
    if (!cursor_next(&c))
        return 0;
    struct usage usage = measure_usage(t, p, true);
    do {
        struct machine_size asked = {cursor_int(&c, 1), cursor_int(&c, 2)};
        if (count_fitting(p, p->serving_budget, usage, asked))
            return cursor_int(&c, 0);
    } while (cursor_next(&c));
    return 0;
}

static int64_t next_child(struct txn *t)
{
    struct cursor c = sql_query(
        t,
        "SELECT (SELECT id FROM workloads INDEXED BY workloads_waiting_by_parent "
        "        WHERE phase = 'waiting' AND parent AND parent = lender.id ORDER BY id) AS child "
        "FROM workloads AS lender INDEXED BY workloads_active "
        "WHERE phase = 'active' AND depth < ? AND NOT is_cancelled AND child AND NOT EXISTS "
        "(SELECT 1 FROM workloads INDEXED BY workloads_active "
        " WHERE phase = 'active' AND parent = lender.id) LIMIT 1",
        sql_int(MAX_LENDING_DEPTH));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static int64_t next_job(struct txn *t, const struct policy *p)
{
    struct cursor c = sql_query(t, "SELECT id, millicpus, memory_bytes FROM workloads INDEXED BY "
                                   "workloads_waiting WHERE phase = 'waiting' AND NOT is_service "
                                   "ORDER BY id LIMIT 1");
    if (!cursor_next(&c))
        return 0;
    struct machine_size asked = {cursor_int(&c, 1), cursor_int(&c, 2)};
    return has_room(p, measure_usage(t, p, false), asked) ? cursor_int(&c, 0) : next_child(t);
}

int64_t queue_next(struct txn *t, const struct policy *p)
{
    int64_t service = next_service(t, p);
    return service ? service : next_job(t, p);
}

static struct wait_reason explain_service(struct txn *t, const struct policy *p,
                                          const struct workload *w)
{
    struct usage usage = measure_usage(t, p, true);
    struct wait_reason out = {"It is about to start."};
    if (!count_fitting(p, p->serving_budget, usage, w->asked))
        snprintf(out.text, sizeof out.text,
                 "It needs %s, but running replicas hold %s of the %s that they may "
                 "(jobs.serving_budget).",
                 machine_size_format(policy_charge(p, w->asked)).text,
                 machine_size_format(usage.held).text, machine_size_format(p->serving_budget).text);
    return out;
}

struct wait_reason queue_explain(struct txn *t, const struct policy *p, const struct workload *w)
{
    if (w->kind->is_service)
        return explain_service(t, p, w);
    struct cursor c = sql_query(t,
                                "SELECT count(*) FROM (SELECT 1 FROM workloads INDEXED BY "
                                "workloads_waiting WHERE phase = 'waiting' AND NOT is_service "
                                "AND id < ? LIMIT ?)",
                                sql_int(w->id), sql_int(MOST_COUNTED));
    int ahead = cursor_next(&c) ? (int)cursor_int(&c, 0) : 0;
    struct usage usage = measure_usage(t, p, false);
    struct wait_reason out;
    if (ahead)
        snprintf(out.text, sizeof out.text,
                 "Jobs start in order of submission, and %d%s ahead of this one.", ahead,
                 ahead == 1              ? " is"
                 : ahead == MOST_COUNTED ? " or more are"
                                         : " are");
    else if (has_room(p, usage, w->asked))
        snprintf(out.text, sizeof out.text, "It is about to start.");
    else if (usage.count >= p->max_running)
        snprintf(out.text, sizeof out.text,
                 "It is next, but the server runs at most %d at once (jobs.max_running).",
                 (int)p->max_running);
    else
        snprintf(out.text, sizeof out.text,
                 "It is next, and needs %s, but running jobs hold %s of the %s that they may.",
                 machine_size_format(policy_charge(p, w->asked)).text,
                 machine_size_format(usage.held).text, machine_size_format(p->budget).text);
    return out;
}

static int64_t first_unannounced(struct txn *t)
{
    struct cursor c = sql_query(t, "SELECT id FROM workloads INDEXED BY workloads_unannounced "
                                   "WHERE phase = 'waiting' AND NOT was_announced ORDER BY id");
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

bool queue_has_unannounced(struct txn *t)
{
    return first_unannounced(t) != 0;
}

bool queue_announce(struct txn *t, const struct yard *yard, struct err *err)
{
    if (queue_next(t, &yard->policy))
        return true; /* it has just come, and need not wait */
    int64_t id;
    for (int i = 0; i < ANNOUNCE_AT_ONCE && (id = first_unannounced(t)); i++) {
        struct workload w;
        sql_run(t, "UPDATE workloads SET was_announced = 1 WHERE id = ?", sql_int(id));
        if (!workload_find(t, yard->kinds, id, &w))
            continue;
        workload_say(t, &w, SEVERITY_INFO, "The %s is queued. %s", workload_title(&w).text,
                     queue_explain(t, &yard->policy, &w).text);
        if (!workload_show(t, &w, STAGE_QUEUED, err))
            return false;
    }
    return true;
}
