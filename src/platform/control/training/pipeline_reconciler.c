/* Moves each training pipeline on when its job has moved. */
#include "platform/control/training/delivery.h"
#include "platform/control/training/pipeline.h"
#include "platform/control/training/steps.h"

static bool awaits_delivery(const struct pipeline_progress *p)
{
    return !*p->job && !p->is_cancelled;
}

static bool follow(const struct yard *yard, const char *name, struct err *err)
{
    struct db *db = yard->site.db;
    struct pipeline_progress p;
    struct txn *t = db_begin_write(db);
    bool is_done =
        !pipeline_load(t, name, &p, err) || awaits_delivery(&p) || steps_follow(yard, t, &p, err);
    if (p.is_cancelled)
        chores_interrupt(yard->chores, pipeline_deliver, name);
    pipeline_fini(&p);
    if (db_end(t, is_done, err))
        return true;
    bool may_pass = is_done || err->code == ERR_RESOURCE_EXHAUSTED || err->code == ERR_INTERNAL;
    return !may_pass && pipeline_give_up(db, name, err);
}

/* It reads no document, so pipelines that only wait cost little. */
static bool list_due(struct db *db, json_t *moved, json_t *trained, struct err *err)
{
    struct txn *t = db_begin_read(db);
    struct cursor c = sql_query(t, "SELECT p.name, p.job = '' AND NOT p.is_cancelled "
                                   "FROM training_pipelines AS p "
                                   "LEFT JOIN resources AS job ON job.name = p.job "
                                   "LEFT JOIN listings USING (create_time) "
                                   "WHERE listings.state IS NOT p.job_state");
    while (cursor_next(&c))
        json_array_append_new(cursor_int(&c, 1) ? trained : moved, json_string(cursor_text(&c, 0)));
    return db_end(t, true, err);
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    json_t *moved = json_array(), *trained = json_array(), *name;
    bool ok = list_due(yard->site.db, moved, trained, err), has_changed = false;
    size_t i;
    json_array_foreach(trained, i, name)
        chores_start(yard->chores, pipeline_deliver, json_string_value(name));
    json_array_foreach(moved, i, name) {
        struct err failure;
        if (follow(yard, json_string_value(name), &failure)) {
            has_changed = true;
        } else {
            *err = failure;
            ok = false;
        }
    }
    if (has_changed)
        control_wake(yard->control);
    json_decref(moved);
    json_decref(trained);
    return ok;
}

const struct reconciler pipeline_reconciler = {"training pipelines", step};
