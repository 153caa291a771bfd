#include "platform/control/rollout/record.h"

#include <stdio.h>

#include "base/timestamp.h"
#include "platform/control/words.h"

#define COLUMNS                                                                                    \
    "id, number, endpoint, creator, create_time, end_time, old_id, old_version, old_percent, "     \
    "new_id, new_version, new_percent, plan, phase, step, findings, outcome, reason"

static const char *const phases[] = {"deploying", "examining", "shifting", "draining", "ended"};
static const char *const outcomes[] = {"", "promoted", "rolled back", "failed", "interrupted"};

void rollout_insert(struct txn *t, struct rollout *r, const json_t *labelled)
{
    struct cursor c =
        sql_query(t, "SELECT max(number) FROM rollouts WHERE endpoint = ?", sql_text(r->endpoint));
    r->number = 1 + (cursor_next(&c) ? cursor_int(&c, 0) : 0);
    r->create_time_us = timestamp_now();
    json_t *plan = rollout_plan_to_json(&r->plan);
    const struct rollout_side *old = &r->sides[SIDE_OLD], *new = &r->sides[SIDE_NEW];
    sql_run(t,
            "INSERT INTO rollouts (endpoint, number, creator, create_time, old_id, old_version, "
            "old_percent, new_id, new_version, plan) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            sql_text(r->endpoint), sql_int(r->number), sql_text(r->creator),
            sql_int(r->create_time_us), sql_text(old->id), sql_text(old->version),
            sql_int(old->percent), sql_text(new->id), sql_text(new->version), sql_json(plan));
    json_decref(plan);
    r->id = sql_last_id(t);
    if (labelled)
        sql_run(t, "INSERT INTO rollout_rows VALUES (?, ?)", sql_int(r->id), sql_json(labelled));
    sql_run(t, "DELETE FROM rollouts WHERE endpoint = ? AND number <= ?", sql_text(r->endpoint),
            sql_int(r->number - ROLLOUTS_KEPT));
}

void rollout_save(struct txn *t, const struct rollout *r)
{
    json_t *findings = findings_to_json(r->findings);
    sql_run(t,
            "UPDATE rollouts SET phase = ?, step = ?, old_percent = ?, new_percent = ?, "
            "findings = ?, outcome = ?, reason = ?, end_time = ? WHERE id = ?",
            sql_text(phases[r->phase]), sql_int((int64_t)r->step),
            sql_int(r->sides[SIDE_OLD].percent), sql_int(r->sides[SIDE_NEW].percent),
            sql_json(findings), sql_text(outcomes[r->outcome]), sql_text(r->reason),
            sql_int(r->end_time_us), sql_int(r->id));
    json_decref(findings);
    if (r->phase > ROLLOUT_EXAMINING)
        sql_run(t, "DELETE FROM rollout_rows WHERE rollout = ?", sql_int(r->id));
}

static void read_side(struct cursor *c, int first, struct rollout_side *side)
{
    snprintf(side->id, sizeof side->id, "%s", cursor_text(c, first));
    snprintf(side->version, sizeof side->version, "%s", cursor_text(c, first + 1));
    side->percent = (unsigned)cursor_int(c, first + 2);
}

static bool read_next(struct cursor *c, struct rollout *r)
{
    if (!cursor_next(c))
        return false;
    *r = (struct rollout){
        .id = cursor_int(c, 0),
        .number = cursor_int(c, 1),
        .create_time_us = cursor_int(c, 4),
        .end_time_us = cursor_int(c, 5),
        .phase = WORD_INDEX(phases, cursor_text(c, 13)),
        .step = (size_t)cursor_int(c, 14),
        .outcome = WORD_INDEX(outcomes, cursor_text(c, 16)),
    };
    snprintf(r->endpoint, sizeof r->endpoint, "%s", cursor_text(c, 2));
    snprintf(r->creator, sizeof r->creator, "%s", cursor_text(c, 3));
    snprintf(r->reason, sizeof r->reason, "%s", cursor_text(c, 17));
    read_side(c, 6, &r->sides[SIDE_OLD]);
    read_side(c, 9, &r->sides[SIDE_NEW]);

    struct err never; /* it was checked before it was stored */
    json_t *plan = cursor_new_json(c, 12), *findings = cursor_new_json(c, 15);
    bool ok = rollout_plan_read(plan, &r->plan, &never);
    findings_from_json(findings, r->findings);
    json_decref(plan);
    json_decref(findings);
    return ok;
}

bool rollout_find(struct txn *t, int64_t id, struct rollout *r)
{
    struct cursor c = sql_query(t, "SELECT " COLUMNS " FROM rollouts WHERE id = ?", sql_int(id));
    return read_next(&c, r);
}

bool rollout_find_on(struct txn *t, const char *endpoint, int64_t number, struct rollout *r,
                     struct err *err)
{
    struct cursor c = sql_query(t,
                                "SELECT " COLUMNS " FROM rollouts WHERE endpoint = ? AND "
                                "? IN (0, number) ORDER BY number DESC LIMIT 1",
                                sql_text(endpoint), sql_int(number));
    if (read_next(&c, r))
        return true;
    return number
               ? err_set(err, ERR_NOT_FOUND, "the endpoint has no rollout %lld", (long long)number)
               : err_set(err, ERR_NOT_FOUND, "the endpoint has had no rollout");
}

json_t *rollouts_under_way(struct txn *t)
{
    json_t *ids = json_array();
    for (struct cursor c = sql_query(t, "SELECT id FROM rollouts INDEXED BY rollouts_under_way "
                                        "WHERE phase != 'ended'");
         cursor_next(&c);)
        json_array_append_new(ids, json_integer(cursor_int(&c, 0)));
    return ids;
}

bool rollout_has_rows(struct txn *t, const struct rollout *r)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM rollout_rows WHERE rollout = ?", sql_int(r->id));
    return cursor_next(&c);
}

json_t *rollout_new_rows(struct txn *t, const struct rollout *r)
{
    struct cursor c =
        sql_query(t, "SELECT labelled FROM rollout_rows WHERE rollout = ?", sql_int(r->id));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}

static json_t *describe_side(const struct rollout_side *side)
{
    return json_pack("{ss ss si}", "deployedModelId", side->id, "model", side->version, "percent",
                     (int)side->percent);
}

json_t *rollout_describe(const struct rollout *r)
{
    json_t *json = json_pack(
        "{ss sI ss ss so so so ss sI so so}", "endpoint", r->endpoint, "number",
        (json_int_t)r->number, "creator", r->creator, "createTime",
        timestamp_format(r->create_time_us).text, "old", describe_side(&r->sides[SIDE_OLD]), "new",
        describe_side(&r->sides[SIDE_NEW]), "plan", rollout_plan_to_json(&r->plan), "phase",
        phases[r->phase], "step", (json_int_t)r->step, "findings", findings_to_json(r->findings),
        "reason", json_of_slice(slice_of(r->reason)));
    if (r->outcome)
        json_object_set_new(json, "outcome", json_string(outcomes[r->outcome]));
    if (r->end_time_us)
        json_object_set_new(json, "endTime", json_string(timestamp_format(r->end_time_us).text));
    return json;
}

json_t *rollouts_describe(struct txn *t, const char *endpoint)
{
    json_t *all = json_array();
    struct rollout r;
    struct cursor c =
        sql_query(t, "SELECT " COLUMNS " FROM rollouts WHERE endpoint = ? ORDER BY number DESC",
                  sql_text(endpoint));
    while (read_next(&c, &r))
        json_array_append_new(all, rollout_describe(&r));
    return all;
}
