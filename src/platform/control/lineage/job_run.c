#include "platform/control/lineage/job_run.h"

#include "base/file.h"
#include "base/text.h"
#include "platform/control/metadata/nodes.h"
#include "platform/control/metadata/schemas.h"
#include "platform/control/tensorboard/run_series.h"
#include "platform/db/resources.h"

#define RUN_SCHEMA "system.ExperimentRun"
#define RUN_PREFIX "custom-job-"
#define MAX_LISTED_JOBS 1000

static bool names_context(const json_t *spec, const char *field)
{
    return slice_starts_with(json_slice(json_object_get(spec, field)), SLICE("projects/"));
}

/* The SDK finds a run by its experiment's id and its own name. */
static struct path own_run(const json_t *job)
{
    return path_format("%s-" RUN_PREFIX "%s",
                       json_get_string(json_object_get(job, "jobSpec"), "experiment"),
                       path_name(json_get_string(job, "name")));
}

static bool check_context(struct txn *t, json_t *job, const char *field, const char *schema,
                          struct err *err)
{
    json_t *spec = json_object_get(job, "jobSpec");
    if (!names_context(spec, field))
        return true;
    struct metadata_name name = node_stored_name(t, json_get_string(spec, field));
    struct metadata_name store = metadata_default_store_name(json_get_string(job, "name"));
    if (!slice_equal(node_store(name.text), slice_of(store.text)))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "jobSpec.%s must be in the job's own project and region: %s/contexts/ID",
                       field, store.text);
    json_t *context = node_get(t, metadata_id(t, name.text));
    bool ok = strcmp(json_get_string(context, "schemaTitle"), schema) == 0 ||
              err_set(err, context ? ERR_INVALID_ARGUMENT : ERR_NOT_FOUND,
                      "jobSpec.%s: there is no %s \"%s\"", field, schema,
                      text_shown(slice_of(path_name(name.text))).text);
    json_decref(context);
    if (ok)
        json_object_set_new(spec, field, json_string(name.text));
    return ok;
}

bool job_run_check(struct txn *t, json_t *job, struct err *err)
{
    const json_t *spec = json_object_get(job, "jobSpec");
    if (!check_context(t, job, "experiment", "system.Experiment", err) ||
        !check_context(t, job, "experimentRun", RUN_SCHEMA, err))
        return false;
    return !names_context(spec, "experiment") || json_object_get(spec, "experimentRun") ||
           strlen(path_name(own_run(job).text)) <= RUN_SERIES_MAX_ID_BYTES ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "jobSpec.experiment has too long an id for a run to be named after the job; "
                   "give jobSpec.experimentRun too");
}

static bool add_own_run(struct txn *t, json_t *job, struct err *err)
{
    struct path name = own_run(job);
    json_t *run = metadata_ensure(
        t, name.text,
        json_pack("{so ss ss s{s{} s{} ss}}", "displayName",
                  json_sprintf(RUN_PREFIX "%s", path_name(json_get_string(job, "name"))),
                  "schemaTitle", RUN_SCHEMA, "schemaVersion", SYSTEM_SCHEMA_VERSION, "metadata",
                  "_params", "_metrics", "_state", "RUNNING"),
        err);
    json_decref(run);
    json_t *spec = json_object_get(job, "jobSpec");
    json_object_set_new(spec, "experimentRun", json_string(name.text));
    return run && metadata_add_member(t, json_get_string(spec, "experiment"), name.text, err);
}

bool job_run_begin(struct txn *t, json_t *job, struct err *err)
{
    const json_t *spec = json_object_get(job, "jobSpec");
    if (names_context(spec, "experiment") && !json_object_get(spec, "experimentRun") &&
        !add_own_run(t, job, err))
        return false;
    if (!names_context(spec, "experimentRun"))
        return true;
    json_t *run = resource_get(t, json_get_string(spec, "experimentRun"), err);
    json_t *metadata = json_object_get(run, "metadata");
    if (!json_is_array(json_object_get(metadata, "_custom_jobs")))
        json_object_set_new(metadata, "_custom_jobs", json_array());
    json_t *jobs = json_object_get(metadata, "_custom_jobs");
    if (json_array_size(jobs) < MAX_LISTED_JOBS)
        json_array_append_new(
            jobs, json_pack("{sO}", "custom_job_resource_name", json_object_get(job, "name")));
    bool ok = run && metadata_update(t, run, err);
    json_decref(run);
    return ok;
}

void job_run_end(struct txn *t, const json_t *job, const char *state)
{
    const char *run = json_get_string(json_object_get(job, "jobSpec"), "experimentRun");
    struct err deleted;
    if (strcmp(run, own_run(job).text) == 0)
        json_decref(
            metadata_merge(t, run, json_pack("{s{ss}}", "metadata", "_state", state), &deleted));
}
