#include "platform/control/kfp/google.h"
#include "platform/control/kfp/step/cache.h"
#include "platform/control/kfp/step/chores.h"
#include "platform/control/kfp/step/launched.h"
#include "platform/control/kfp/step/outputs.h"
#include "platform/control/kfp/step/trace.h"
#include "platform/db/resources.h"

struct collection {
    struct step step;
    json_t *outputs, *entry;
    struct err failure;
    bool is_launcher;
};

/* Fails only if the database does. The failure's code is 0 for a job that succeeded. */
static bool read_verdict(struct db *db, struct collection *c, struct err *err)
{
    const char *name = c->step.job;
    struct err *failure = &c->failure;
    struct txn *t = db_begin_read(db);
    json_t *job = resource_get(t, name, failure);
    const json_t *error = json_object_get(job, "error");
    if (!job)
        err_format(failure, ERR_NOT_FOUND, "Its job %s was deleted.", path_name(name));
    else
        err_format(failure, (enum err_code)json_get_count(error, "code"),
                   "Its job %s did not succeed. %s", path_name(name),
                   json_get_string(error, "message"));
    c->is_launcher = job && google_job_is_launcher(job);
    json_decref(job);
    return db_end(t, true, err);
}

/* Fails only while their store is away, which is no fault of the step. */
static bool read_files(const struct yard *yard, struct collection *c,
                       const atomic_bool *is_stopping, struct err *err)
{
    const struct step *s = &c->step;
    const json_t *ticket = json_object_get(s->plan, "ticket");
    const struct content_reader reader = {yard->site.buckets, &s->authority.project, is_stopping};
    c->outputs =
        outputs_read(yard->site.buckets, s, json_object_get(s->plan, "promised"), &c->failure);
    if (c->outputs && ticket)
        c->entry = cache_entry_new(&reader, s, ticket, c->outputs);
    *err = c->failure;
    return c->outputs || s->is_cancelled || c->failure.code != ERR_UNAVAILABLE;
}

/* A job that somebody cancels by itself fails its task, which may then be retried. */
static void conclude(struct txn *t, struct collection *c)
{
    const struct step *s = &c->step;
    enum step_state state = c->outputs        ? STEP_SUCCEEDED
                            : s->is_cancelled ? STEP_CANCELLED
                                              : STEP_FAILED;
    if (state == STEP_CANCELLED)
        err_format(&c->failure, ERR_CANCELLED, STEP_CANCELLED_MESSAGE);
    if (c->is_launcher && !c->outputs)
        launched_cancel(t, s->job);
    trace_end(t, s, state, c->outputs);
    if (c->entry)
        cache_store(t, s, c->entry, c->outputs);
    step_save_end(t, s, state, c->outputs, c->outputs ? NULL : &c->failure);
}

bool step_collect(const struct yard *yard, const char *key, const atomic_bool *is_stopping,
                  struct err *err)
{
    struct db *db = yard->site.db;
    struct collection c = {0};
    bool ok = step_load_for_chore(db, key, &c.step, err);
    if (ok && c.step.phase == STEP_COLLECTING &&
        (ok = read_verdict(db, &c, err) &&
              (c.failure.code || read_files(yard, &c, is_stopping, err)))) {
        struct txn *t = db_begin_write(db);
        if (!*is_stopping && step_is_unmoved(t, &c.step))
            conclude(t, &c);
        ok = db_end(t, true, err);
    }
    step_fini(&c.step);
    json_decref(c.outputs);
    json_decref(c.entry);
    return ok;
}
