/* Begins the runs of the schedules that are due: one of each in a pass, so others get their turn.
 */
#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "platform/control/kfp/pipeline_job.h"
#include "platform/control/kfp/step/step.h"
#include "platform/control/schedule/schedule.h"
#include "platform/control/schedule/terms.h"
#include "platform/db/resources.h"

#define STEM_BYTES 80
#define LONGEST_SLEEP_SECONDS 30 /* the loop's clock stands still while a machine is suspended */

#define HAS_ENDED                                                                                  \
    "state IN ('PIPELINE_STATE_SUCCEEDED', 'PIPELINE_STATE_FAILED', 'PIPELINE_STATE_CANCELLED')"

static struct run_counts count_runs(struct txn *t, const char *name)
{
    struct cursor c = sql_query(
        t,
        "SELECT sum(state IN ('PIPELINE_STATE_QUEUED', 'PIPELINE_STATE_PENDING')), count(*) "
        "FROM schedule_runs JOIN listings ON create_time = run "
        "WHERE schedule = ? AND NOT " HAS_ENDED,
        sql_text(name));
    return cursor_next(&c) ? (struct run_counts){cursor_int(&c, 0), cursor_int(&c, 1)}
                           : (struct run_counts){0};
}

static void note_run(struct txn *t, const char *name, const char *run)
{
    sql_run(t,
            "DELETE FROM schedule_runs WHERE schedule = ? AND "
            "(SELECT " HAS_ENDED " FROM listings WHERE create_time = run)",
            sql_text(name));
    sql_run(t, "INSERT INTO schedule_runs SELECT create_time, ? FROM resources WHERE name = ?",
            sql_text(name), sql_text(run));
}

static bool recall_authority(const struct yard *yard, struct txn *t, const char *name,
                             struct workload *by, struct err *err)
{
    struct cursor c = sql_query(
        t, "SELECT project, submitter, identity, is_trusted FROM schedules WHERE name = ?",
        sql_text(name));
    if (!cursor_next(&c) || !project_find_by_number(t, cursor_int(&c, 0), &by->project))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    snprintf(by->submitter, sizeof by->submitter, "%s", cursor_text(&c, 1));
    by->identity = cursor_int(&c, 2);
    bool was_trusted = cursor_int(&c, 3), is_site_admin;
    if (!access_recheck_job(yard->site.access, t, by->identity, by->project.number,
                            SCHEDULE_RUN_PERMISSION, &is_site_admin, err))
        return false;
    by->is_trusted = was_trusted && is_site_admin;
    return true;
}

/* STEM-TICK-DIGITS, where the last digits of the schedule's id set its runs apart from another's.
 */
static struct path name_run(const json_t *schedule, int64_t tick)
{
    const char *name = json_get_string(schedule, "name"), *id = path_name(name);
    const json_t *spec = json_object_get(schedule_template(schedule), "pipelineSpec");
    const char *given =
        json_get_string(json_object_get(schedule, SCHEDULE_REQUEST), "pipelineJobId");
    char stem[STEM_BYTES + 1], time[16];
    snprintf(stem, sizeof stem, "%s",
             *given ? given : json_get_string(json_object_get(spec, "pipelineInfo"), "name"));
    for (char *c = stem; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? tolower(*c) : '-');
    struct tm date;
    strftime(time, sizeof time, "%Y%m%d%H%M%S", gmtime_r(&(time_t){tick}, &date));
    return path_format("%.*spipelineJobs/%s%s-%s-%s", (int)(id - strlen("schedules/") - name), name,
                       isalpha(*stem) ? "" : "run", stem, time, id + strlen(id) - 6);
}

static bool begin_run(const struct yard *yard, struct txn *t, const json_t *schedule, int64_t tick,
                      struct err *err)
{
    const char *name = json_get_string(schedule, "name");
    struct path run = name_run(schedule, tick);
    json_t *job = json_deep_copy(schedule_template(schedule));
    json_t *labels = json_pack("{so}", SCHEDULE_TIME_LABEL, json_sprintf("%lld", (long long)tick));
    json_object_update_missing(labels, json_object_get(job, "labels"));
    json_object_update_new(
        job, json_pack("{ss ss so}", "name", run.text, "scheduleName", name, "labels", labels));
    if (!json_object_get(job, "displayName"))
        json_object_set(job, "displayName", json_object_get(schedule, "displayName"));
    struct workload by = {0};
    bool ok = recall_authority(yard, t, name, &by, err) && pipeline_job_submit(t, &by, job, err);
    json_decref(job);
    if (ok)
        note_run(t, name, run.text);
    return ok;
}

/* A tick whose run is refused is passed all the same, so the schedule outlasts a passing cause. */
static void pass_tick(const struct yard *yard, struct txn *t, json_t *schedule,
                      struct timetable *table, struct decision d)
{
    struct err why;
    bool has_begun = d.move == MOVE_START && begin_run(yard, t, schedule, d.time, &why);
    json_t *response;
    if (has_begun) {
        response = json_string("OK");
    } else if (d.move == MOVE_SKIP) {
        response = json_string("SKIPPED: the schedule has as many runs under way as it allows");
    } else {
        log_warning("%s could not begin a run: %s", json_get_string(schedule, "name"), why.message);
        err_prefix(&why, "%s", err_code_name(why.code));
        response = json_of_slice(slice_of(why.message));
    }
    json_object_set_new(
        schedule, "lastScheduledRunResponse",
        json_pack("{so so}", "scheduledRunTime", terms_new_time(d.time), "runResponse", response));
    timetable_pass(table, d.time, has_begun);
}

static bool move_on(const struct yard *yard, struct txn *t, json_t *schedule, struct err *err)
{
    const char *name = json_get_string(schedule, "name");
    struct run_counts runs = count_runs(t, name);
    struct timetable table;
    bool ok = terms_read(schedule, &table, err);
    struct decision d = ok ? timetable_decide(&table, terms_now(), runs) : (struct decision){0};
    if (d.move == MOVE_START || d.move == MOVE_SKIP)
        pass_tick(yard, t, schedule, &table, d);
    if (d.move == MOVE_HOLD) {
        sql_run(t, "UPDATE schedules SET held_by = ? WHERE name = ?",
                sql_int(runs.starting + runs.active), sql_text(name));
    } else if (ok) {
        terms_write(t, schedule, &table);
        ok = resource_update(t, schedule, err);
    }
    cron_fini(&table.cron);
    return ok;
}

static bool tend(const struct yard *yard, const char *name, struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    json_t *schedule = resource_get(t, name, err); /* it may just have been deleted, or paused */
    bool ok = !terms_has_state(schedule, "ACTIVE") || move_on(yard, t, schedule, err);
    json_decref(schedule);
    return db_end(t, ok, err) || err_wrap(err, "%s", name);
}

/* It reads no document. One that is held is left alone until its runs' states have changed. */
static bool list_due(struct db *db, json_t *names, int64_t *next_due, struct err *err)
{
    struct txn *t = db_begin_read(db);
    struct cursor c = sql_query(t, "SELECT due, name, held_by FROM schedules "
                                   "WHERE due IS NOT NULL ORDER BY due");
    int64_t now = terms_now();
    *next_due = 0;
    while (!*next_due && cursor_next(&c)) {
        int64_t due = cursor_int(&c, 0), held_by = cursor_int(&c, 2);
        struct run_counts runs =
            held_by ? count_runs(t, cursor_text(&c, 1)) : (struct run_counts){0};
        if (due > now)
            *next_due = due;
        else if (!held_by || held_by != runs.starting + runs.active)
            json_array_append_new(names, json_string(cursor_text(&c, 1)));
    }
    return db_end(t, true, err);
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    json_t *names = json_array(), *name;
    int64_t next_due;
    bool ok = list_due(yard->site.db, names, &next_due, err), has_changed = false;
    size_t i;
    json_array_foreach(names, i, name) {
        struct err failure;
        if (tend(yard, json_string_value(name), &failure)) {
            has_changed = true;
        } else {
            *err = failure;
            ok = false;
        }
    }
    json_decref(names);
    if (has_changed)
        control_wake(yard->control);
    if (next_due)
        *due =
            MIN(timestamp_on_clock(next_due * SECOND_US), clock_seconds() + LONGEST_SLEEP_SECONDS);
    return ok;
}

const struct reconciler schedule_reconciler = {"schedules", step};
