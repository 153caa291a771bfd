#include "platform/control/kfp/run.h"

#include <stdio.h>

#include "base/timestamp.h"

void kfp_run_insert(struct txn *t, struct kfp_run *run)
{
    const struct workload *by = &run->authority;
    sql_run(t,
            "INSERT INTO kfp_runs (name, project, submitter, identity, is_trusted, parent, "
            "task_count) VALUES (?, ?, ?, ?, ?, ?, ?)",
            sql_text(run->name), sql_int(by->project.number), sql_text(by->submitter),
            sql_int(by->identity), sql_int(by->is_trusted), sql_text(by->parent),
            sql_int(run->task_count));
    run->id = sql_last_id(t);
}

bool kfp_run_load(struct txn *t, const char *name, struct kfp_run *run, struct err *err)
{
    struct cursor c = sql_query(t,
                                "SELECT id, is_cancelled, is_halted, task_count, steps_under_way, "
                                "project, submitter, identity, is_trusted, parent "
                                "FROM kfp_runs WHERE name = ?",
                                sql_text(name));
    *run = (struct kfp_run){0};
    struct workload *by = &run->authority;
    if (!cursor_next(&c) || !project_find_by_number(t, cursor_int(&c, 5), &by->project))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    run->id = cursor_int(&c, 0);
    snprintf(run->name, sizeof run->name, "%s", name);
    run->is_cancelled = cursor_int(&c, 1);
    run->is_halted = cursor_int(&c, 2);
    run->task_count = cursor_int(&c, 3);
    run->steps_under_way = cursor_int(&c, 4);
    snprintf(by->submitter, sizeof by->submitter, "%s", cursor_text(&c, 6));
    by->identity = cursor_int(&c, 7);
    by->is_trusted = cursor_int(&c, 8);
    snprintf(by->parent, sizeof by->parent, "%s", cursor_text(&c, 9));
    return true;
}

void kfp_run_save(struct txn *t, const struct kfp_run *run)
{
    sql_run(t,
            "UPDATE kfp_runs SET is_cancelled = ?, is_halted = ?, task_count = ?, "
            "steps_under_way = ? WHERE id = ?",
            sql_int(run->is_cancelled), sql_int(run->is_halted), sql_int(run->task_count),
            sql_int(run->steps_under_way), sql_int(run->id));
}

const char *kfp_run_root(const json_t *job)
{
    const char *root = json_get_string(json_object_get(job, "runtimeConfig"), "gcsOutputDirectory");
    return *root ? root
                 : json_get_string(json_object_get(job, "pipelineSpec"), "defaultPipelineRoot");
}

struct step_run kfp_run_for_steps(const struct kfp_run *run, const json_t *job)
{
    const json_t *info = json_object_get(json_object_get(job, "pipelineSpec"), "pipelineInfo");
    return (struct step_run){job, json_get_string(info, "name"), kfp_run_root(job),
                             &run->authority};
}

void kfp_run_show(json_t *job, const char *state, const char *stamp)
{
    json_object_set_new(job, "state", json_sprintf("PIPELINE_STATE_%s", state));
    if (stamp)
        json_object_set_new(job, stamp, json_string(timestamp_format(timestamp_now()).text));
}
