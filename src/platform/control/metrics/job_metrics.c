#include "platform/control/metrics/job_metrics.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/job_plan.h"
#include "platform/control/tensorboard/tensorboard.h"

/* The spec's Tensorboard with the project's number in its name, or "" if that is not like one. */
static struct path tensorboard_of(struct txn *t, const json_t *spec)
{
    struct slice rest = slice_of(json_get_string(spec, "tensorboard"));
    struct project project;
    size_t slashes = 0;
    for (size_t i = 0; i < rest.size; i++)
        slashes += rest.data[i] == '/';
    if (slashes != 5 || !slice_take_prefix(&rest, SLICE("projects/")) ||
        !project_find(t, slice_take_until(&rest, '/'), &project))
        return (struct path){""};
    return path_format("projects/%" PRId64 "/%s", project.number, rest.data);
}

bool job_metrics_check(struct txn *t, const char *job, const json_t *spec, struct err *err)
{
    const char *given = json_get_string(spec, "tensorboard");
    if (!*given)
        return true;
    if (!tensorboard_is_beside(t, tensorboard_of(t, spec).text, job))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "jobSpec.tensorboard: \"%s\" is not the full name of a Tensorboard in the "
                       "job's project and region",
                       text_shown(slice_of(given)).text);
    return *job_output_uri(spec) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "jobSpec.tensorboard needs a baseOutputDirectory, for AIP_TENSORBOARD_LOG_DIR");
}

void job_metrics_begin(struct txn *t, const struct workload *w, const json_t *spec)
{
    if (*job_output_uri(spec))
        sql_run(t,
                "INSERT INTO event_sources (workload, uri, tensorboard, since) VALUES (?, ?, ?, ?)",
                sql_int(w->id), sql_text(job_log_uri(spec).text),
                sql_text(tensorboard_of(t, spec).text), sql_int(timestamp_now()));
}

void job_metrics_end(struct txn *t, const struct workload *w)
{
    if (w->attempt_count)
        sql_run(t, "UPDATE event_sources SET is_owed = 1 WHERE workload = ?", sql_int(w->id));
}

json_t *job_metrics_describe(struct txn *t, const struct project *project, const char *job_id,
                             struct err *err)
{
    struct cursor job = sql_query(t,
                                  "SELECT id, owner, phase = 'ended' AND is_owed IS NOT 1, uri "
                                  "FROM workloads LEFT JOIN event_sources ON workload = id "
                                  "WHERE job_id = ? AND project = ?",
                                  sql_text(job_id), sql_int(project->number));
    if (!cursor_next(&job)) {
        err_format(err, ERR_NOT_FOUND, "the project %s has no job \"%s\"", project->id,
                   text_shown(slice_of(job_id)).text);
        return NULL;
    }
    json_t *warnings = json_array();
    struct cursor c = sql_query(t, "SELECT text FROM event_warnings WHERE workload = ?",
                                sql_int(cursor_int(&job, 0)));
    while (cursor_next(&c))
        json_array_append_new(warnings, json_of_slice(cursor_bytes(&c, 0)));
    return json_pack("{ss ss sb so}", "name", cursor_text(&job, 1), "folder", cursor_text(&job, 3),
                     "isFinal", (int)cursor_int(&job, 2), "warnings", warnings);
}
