#include "platform/control/training/progress.h"

#include <stdio.h>

#include "base/timestamp.h"
#include "platform/db/resources.h"

bool pipeline_load(struct txn *t, const char *name, struct pipeline_progress *p, struct err *err)
{
    *p = (struct pipeline_progress){0};
    struct cursor c =
        sql_query(t,
                  "SELECT project, submitter, identity, is_trusted, plan, jobs_begun, "
                  "job, job_state, is_cancelled, parent FROM training_pipelines WHERE name = ?",
                  sql_text(name));
    if (!cursor_next(&c) || !project_find_by_number(t, cursor_int(&c, 0), &p->authority.project))
        return err_set(err, ERR_NOT_FOUND, "%s is not under way", name);
    snprintf(p->authority.submitter, sizeof p->authority.submitter, "%s", cursor_text(&c, 1));
    p->authority.identity = cursor_int(&c, 2);
    p->authority.is_trusted = cursor_int(&c, 3);
    p->plan = cursor_new_json(&c, 4);
    p->jobs_begun = (size_t)cursor_int(&c, 5);
    snprintf(p->job, sizeof p->job, "%s", cursor_text(&c, 6));
    snprintf(p->job_state, sizeof p->job_state, "%s", cursor_text(&c, 7));
    p->is_cancelled = cursor_int(&c, 8);
    snprintf(p->authority.parent, sizeof p->authority.parent, "%s", cursor_text(&c, 9));
    return (p->pipeline = resource_get(t, name, err)) != NULL;
}

void pipeline_fini(struct pipeline_progress *p)
{
    json_decref(p->pipeline);
    json_decref(p->plan);
}

bool pipeline_save(struct txn *t, const struct pipeline_progress *p, struct err *err)
{
    const struct workload *by = &p->authority;
    sql_run(
        t,
        "REPLACE INTO training_pipelines (name, project, submitter, identity, is_trusted, plan, "
        "jobs_begun, job, job_state, is_cancelled, parent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "?)",
        sql_text(json_get_string(p->pipeline, "name")), sql_int(by->project.number),
        sql_text(by->submitter), sql_int(by->identity), sql_int(by->is_trusted), sql_json(p->plan),
        sql_int((int64_t)p->jobs_begun), sql_text(p->job), sql_text(p->job_state),
        sql_int(p->is_cancelled), sql_text(by->parent));
    return resource_update(t, p->pipeline, err);
}

void pipeline_set_state(json_t *pipeline, const char *state)
{
    json_object_set_new(pipeline, "state", json_sprintf("PIPELINE_STATE_%s", state));
}

bool pipeline_end(struct txn *t, struct pipeline_progress *p, enum err_code code,
                  const char *message, struct err *err)
{
    json_t *pipeline = p->pipeline;
    pipeline_set_state(pipeline, !code                   ? "SUCCEEDED"
                                 : code == ERR_CANCELLED ? "CANCELLED"
                                                         : "FAILED");
    json_object_set_new(pipeline, "endTime", json_string(timestamp_format(timestamp_now()).text));
    if (code)
        json_object_set_new(
            pipeline, "error",
            json_pack("{si so}", "code", (int)code, "message", json_of_slice(slice_of(message))));
    sql_run(t, "DELETE FROM training_pipelines WHERE name = ?",
            sql_text(json_get_string(pipeline, "name")));
    return resource_update(t, pipeline, err);
}

bool pipeline_give_up(struct db *db, const char *name, struct err *err)
{
    const struct err cause = *err;
    struct pipeline_progress p;
    struct txn *t = db_begin_write(db);
    bool ok = pipeline_load(t, name, &p, err) ? pipeline_end(t, &p, cause.code, cause.message, err)
                                              : err->code == ERR_NOT_FOUND;
    pipeline_fini(&p);
    return db_end(t, ok, err);
}

struct path pipeline_location(const char *name)
{
    const char *end = strstr(name, "/trainingPipelines/");
    return path_format("%.*s", (int)(end - name), name);
}

struct new_version pipeline_version(const struct pipeline_progress *p, const struct path *location)
{
    return (struct new_version){
        .location = location->text,
        .parent_model = json_get_string(p->plan, "parentModel"),
        .model_id = json_get_string(p->pipeline, "modelId"),
        .model = json_object_get(p->plan, "model"),
        .provenance = json_object_get(p->plan, "provenance"),
    };
}
