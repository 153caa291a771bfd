/* Moves each tuning job on. The control loop only finds which have news; a chore does the rest:
 *
 *     review (a write) --> think (in no write) --> act, and review again (a write)
 *
 * A job that has thinking to do stays due until the second write, so a crash loses nothing. */
#include "base/timestamp.h"
#include "platform/control/chores.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/limits.h"
#include "platform/control/tuning/review.h"
#include "platform/control/tuning/trial.h"
#include "platform/control/tuning/trial_job.h"
#include "platform/control/tuning/tuning_job.h"

#define REPORT_REST_US (SECOND_US / 10) /* reports that come within this are judged together */
#define REFUSAL_REST_US (5 * SECOND_US)

/* What came of thinking. */
struct thoughts {
    size_t wanted;
    json_t *suggestions; /* NULL if the search failed */
    struct err failure;
    json_t *laggards; /* the indexes of the trials to stop */
};

static bool judges_laggards(const struct tuning *u)
{
    return u->study.stopping_rule != STOPS_NEVER && !u->code;
}

static bool has_ended(const struct tuning *u)
{
    return json_object_get(u->resource, "endTime") != NULL;
}

/* Leaves `u` loaded, to think about. */
static bool review(struct db *db, const char *name, struct tuning *u, size_t *wanted,
                   struct err *err)
{
    struct txn *t = db_begin_write(db);
    bool ok = tuning_load(t, name, u, err) && tuning_review(t, u, wanted, err);
    if (judges_laggards(u))
        u->due_us = 0;
    sql_run(t, "UPDATE tuning_jobs SET report_time = NULL WHERE name = ?", sql_text(name));
    return db_end(t, ok && tuning_save(t, u, err), err);
}

/* Those that were stopped are left out, as their curves do not show where a trial ends. */
static json_t *load_finished_curves(struct txn *t, const struct tuning *u)
{
    json_t *curves = json_array();
    struct cursor c = sql_query(
        t, "SELECT trial, measurements FROM trial_jobs WHERE tuning = ? AND outcome = 'finished'",
        sql_text(u->name));
    while (cursor_next(&c))
        if (trial_is(json_array_get(u->trials, (size_t)cursor_int(&c, 0) - 1), "SUCCEEDED"))
            json_array_append_new(curves, cursor_new_json(&c, 1));
    return curves;
}

static bool find_laggards(struct db *db, const struct tuning *u, json_t *laggards, struct err *err)
{
    if (!judges_laggards(u))
        return true;
    struct txn *t = db_begin_read(db);
    json_t *finished = load_finished_curves(t, u), *trial;
    size_t i;
    json_array_foreach(u->trials, i, trial) {
        json_t *reports = trial_is(trial, "ACTIVE") ? trial_job_reports(t, trial) : NULL;
        if (advice_should_stop(&u->study, reports, finished))
            json_array_append_new(laggards, json_of_count(i));
        json_decref(reports);
    }
    json_decref(finished);
    return db_end(t, true, err);
}

static bool stop_laggards(struct txn *t, struct tuning *u, const json_t *laggards, struct err *err)
{
    const char *reason = u->study.stopping_rule == STOPS_BY_MEDIAN
                             ? "it is behind the median of the finished trials"
                             : "it is unlikely to catch up with the best trial";
    for (size_t i = 0; i < json_array_size(laggards); i++) {
        size_t index = (size_t)json_integer_value(json_array_get(laggards, i));
        if (!trial_job_stop(t, u, json_array_get(u->trials, index), reason, err))
            return false;
    }
    return true;
}

static bool has_live_trial(const struct tuning *u)
{
    for (size_t i = 0; i < json_array_size(u->trials); i++)
        if (!trial_has_ended(json_array_get(u->trials, i)))
            return true;
    return false;
}

/* Returns false if a trial was refused for want of room, which its own trials may be taking. */
static bool start_trials(const struct yard *yard, struct txn *t, struct tuning *u,
                         const struct thoughts *thoughts, size_t wanted)
{
    size_t count = json_array_size(thoughts->suggestions);
    if (!thoughts->suggestions)
        tuning_close(u, thoughts->failure.code, "The search failed: %s", thoughts->failure.message);
    for (size_t i = 0; i < MIN(count, wanted); i++) {
        struct err why;
        if (trial_job_start(yard, t, u, json_array_get(thoughts->suggestions, i), &why))
            continue;
        if (why.code == ERR_RESOURCE_EXHAUSTED && has_live_trial(u))
            return false;
        tuning_close(u, why.code, "Trial %zu could not be submitted: %s",
                     json_array_size(u->trials) + 1, why.message);
        return true;
    }
    if (count < thoughts->wanted)
        tuning_close(u, 0, "The tuning job has tried every point of its space.");
    return true;
}

static bool act(const struct yard *yard, const char *name, const struct thoughts *thoughts,
                struct err *err)
{
    struct tuning u;
    size_t wanted = 0;
    struct txn *t = db_begin_write(yard->site.db);
    bool ok = tuning_load(t, name, &u, err) && tuning_review(t, &u, &wanted, err);
    if (ok && !has_ended(&u)) {
        bool had_room = start_trials(yard, t, &u, thoughts, wanted);
        ok = stop_laggards(t, &u, thoughts->laggards, err) && tuning_review(t, &u, &wanted, err);
        if (!had_room)
            u.due_us = timestamp_now() + REFUSAL_REST_US;
    }
    ok = db_end(t, ok && tuning_save(t, &u, err), err);
    tuning_fini(&u);
    return ok;
}

static bool advance(const struct yard *yard, const char *name, const atomic_bool *is_stopping,
                    struct err *err)
{
    struct tuning u;
    struct thoughts thoughts = {.laggards = json_array()};
    bool ok = review(yard->site.db, name, &u, &thoughts.wanted, err);
    if (ok && !has_ended(&u) && u.due_us == 0) {
        thoughts.suggestions =
            advice_suggest(&u.study, u.trials, NULL, thoughts.wanted, &thoughts.failure);
        ok = find_laggards(yard->site.db, &u, thoughts.laggards, err) &&
             (*is_stopping || act(yard, name, &thoughts, err));
    }
    json_decref(thoughts.suggestions);
    json_decref(thoughts.laggards);
    tuning_fini(&u);
    return ok || err->code == ERR_NOT_FOUND; /* it has ended meanwhile */
}

/* It reads no document, so jobs that only wait cost little. Those that have waited longest come
 * first, as only a few chores run at once. */
static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c = sql_query(
        t,
        "SELECT name, iif(EXISTS (SELECT 1 FROM moved_trials WHERE tuning = j.name), 0, "
        "min(due_time, ifnull(report_time + ?, due_time))) FROM tuning_jobs AS j "
        "JOIN resources USING (name) JOIN listings USING (create_time) ORDER BY update_time",
        sql_int(REPORT_REST_US));
    for (int64_t now_us = timestamp_now(); cursor_next(&c);) {
        int64_t due_us = cursor_int(&c, 1);
        if (due_us <= now_us)
            chores_start(yard->chores, advance, cursor_text(&c, 0));
        else if (due_us != NEVER_US)
            *due = MIN(*due, timestamp_on_clock(MIN(due_us, now_us + 3600 * SECOND_US)));
    }
    return db_end(t, true, err);
}

const struct reconciler tuning_reconciler = {"tuning jobs", step};
