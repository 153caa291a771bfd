#include "platform/control/kfp/step/step.h"

#include <inttypes.h>

#include "platform/control/custom_job.h"
#include "platform/control/kfp/step/chores.h"
#include "platform/control/kfp/step/record.h"

#define CHORES_AT_ONCE 16 /* asked for, of each kind */

int64_t step_start(const struct yard *yard, struct txn *t, const struct step_run *run,
                   const struct step_wish *wish)
{
    const char *name = json_get_string(run->job, "name");
    struct cursor c =
        sql_query(t, "SELECT id FROM kfp_steps WHERE run = ? AND key = ? AND attempt = ?",
                  sql_text(name), sql_text(wish->key), sql_int(wish->attempt));
    if (cursor_next(&c))
        return cursor_int(&c, 0);
    json_t *plan = step_plan_new(run, wish);
    sql_run(t, "INSERT INTO kfp_steps (run, key, attempt, plan) VALUES (?, ?, ?, ?)",
            sql_text(name), sql_text(wish->key), sql_int(wish->attempt), sql_json(plan));
    json_decref(plan);
    return sql_last_id(t);
}

bool step_cancel(struct txn *t, int64_t id, struct err *err)
{
    struct step s;
    bool ok = true;
    if (step_load(t, id, &s) && s.phase != STEP_ENDED && !s.is_cancelled) {
        sql_run(t, "UPDATE kfp_steps SET is_cancelled = 1 WHERE id = ?", sql_int(id));
        if (s.phase == STEP_PREPARING)
            step_save_end(t, &s, STEP_CANCELLED, NULL,
                          &(struct err){ERR_CANCELLED, STEP_CANCELLED_MESSAGE});
        else if (s.phase == STEP_WORKING)
            ok = custom_job_cancel(t, s.job, err);
    }
    step_fini(&s);
    return ok;
}

bool step_read(struct txn *t, int64_t id, struct step_status *status, struct err *err)
{
    *status = (struct step_status){0};
    struct cursor c = sql_query(
        t, "SELECT state, key, attempt, detail, outputs, cache FROM kfp_steps WHERE id = ?",
        sql_int(id));
    if (!cursor_next(&c))
        return err_set(err, ERR_NOT_FOUND, "there is no pipeline step %" PRId64, id);
    status->storage =
        json_pack("{ss so so* so*}", "key", cursor_text(&c, 1), "detail", cursor_new_json(&c, 3),
                  "outputs", cursor_new_json(&c, 4), "cache", cursor_new_json(&c, 5));
    status->state = step_state_named(cursor_text(&c, 0));
    status->key = json_get_string(status->storage, "key");
    status->attempt = (int)cursor_int(&c, 2);
    status->detail = json_object_get(status->storage, "detail");
    status->error = json_object_get(status->detail, "error");
    status->cache = json_object_get(status->storage, "cache");
    status->outputs = json_object_get(status->storage, "outputs");
    return true;
}

void step_status_fini(struct step_status *status)
{
    json_decref(status->storage);
}

json_t *steps_runs_with_news(struct txn *t)
{
    json_t *runs = json_array();
    struct cursor c = sql_query(
        t, "SELECT DISTINCT run FROM kfp_steps INDEXED BY kfp_steps_with_news WHERE has_news");
    while (cursor_next(&c))
        json_array_append_new(runs, json_string(cursor_text(&c, 0)));
    return runs;
}

int64_t steps_take_news(struct txn *t, const char *run)
{
    struct cursor c = sql_query(t,
                                "SELECT id FROM kfp_steps INDEXED BY kfp_steps_with_news "
                                "WHERE has_news AND run = ? ORDER BY id LIMIT 1",
                                sql_text(run));
    int64_t id = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    sql_run(t, "UPDATE kfp_steps SET has_news = 0 WHERE id = ?", sql_int(id));
    return id;
}

void steps_forget(struct txn *t, const char *run)
{
    sql_run(t, "DELETE FROM kfp_steps WHERE run = ?", sql_text(run));
}

static void start_chores(const struct yard *yard, struct txn *t, const char *phase,
                         chore_function *chore)
{
    struct cursor c =
        sql_query(t,
                  "SELECT id FROM kfp_steps INDEXED BY kfp_steps_due "
                  "WHERE phase IN ('preparing', 'collecting') AND phase = ? ORDER BY id LIMIT ?",
                  sql_text(phase), sql_int(CHORES_AT_ONCE));
    while (cursor_next(&c))
        chores_start(yard->chores, chore,
                     path_format(STEP_CHORE_PREFIX "%" PRId64, cursor_int(&c, 0)).text);
}

static bool reconcile(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    start_chores(yard, t, "collecting", step_collect);
    start_chores(yard, t, "preparing", step_prepare);
    return db_end(t, true, err);
}

const struct reconciler step_reconciler = {"pipeline steps", reconcile};
