#include "platform/control/model_tasks.h"

#include "platform/control/chores.h"
#include "platform/control/lineage/lineage.h"
#include "platform/control/operation.h"
#include "platform/control/provenance.h"
#include "platform/registry/catalog.h"
#include "platform/registry/export.h"

#define AT_ONCE 3 /* which leaves chores for others, as one disk gains nothing from more */
#define HOLD_USE "task"

struct task {
    const struct yard *yard;
    const char *operation;
    const atomic_bool *is_stopping;
    struct project project;
    json_t *wish;
};

/* Takes `wish`. */
static void store(struct txn *t, const char *operation, int64_t project_number, const char *kind,
                  json_t *wish)
{
    sql_run(t, "INSERT INTO model_tasks VALUES (NULL, ?, ?, ?, ?)", sql_text(operation),
            sql_int(project_number), sql_text(kind), sql_json(wish));
    json_decref(wish);
}

void model_task_upload(struct txn *t, const char *operation, int64_t project_number,
                       const struct new_version *wish, const struct upload_extras *extras)
{
    store(t, operation, project_number, "upload",
          json_pack("{ss ss ss sO sO* sb ss sb}", "location", wish->location, "parentModel",
                    wish->parent_model, "modelId", wish->model_id, "model", wish->model,
                    "provenance", wish->provenance, "mayJoin", wish->may_join, "uploadingJob",
                    extras->uploading_job, "isStaged", extras->is_staged));
}

void model_task_export(struct txn *t, const char *operation, int64_t project_number,
                       const char *version, const char *uri)
{
    registry_hold(t, version, operation_stored_name(operation).text, HOLD_USE);
    store(t, operation, project_number, *uri ? "export" : "verify",
          json_pack("{ss ss}", "version", version, "uri", uri));
}

static void drop(struct txn *t, const struct task *task)
{
    registry_release(t, operation_stored_name(task->operation).text, HOLD_USE);
    sql_run(t, "DELETE FROM model_tasks WHERE operation = ?", sql_text(task->operation));
}

static bool check_not_cancelled(struct txn *t, const struct task *task, struct err *err)
{
    return !operation_is_cancelling(t, task->operation) ||
           err_set(err, ERR_CANCELLED, "it was cancelled");
}

static bool add_version(struct txn *t, const struct task *task, struct artifact *artifact,
                        const json_t *provenance, struct err *err)
{
    json_t *w = task->wish, *evaluation = artifact_evaluation(artifact);
    const struct new_version wish = {json_get_string(w, "location"),
                                     json_get_string(w, "parentModel"),
                                     json_get_string(w, "modelId"),
                                     json_object_get(w, "model"),
                                     provenance,
                                     json_is_true(json_object_get(w, "mayJoin"))};
    struct model_version version = {0};
    lineage_name_artifact(json_object_get(w, "model"), wish.location);
    bool ok =
        check_not_cancelled(t, task, err) && registry_add(t, &wish, artifact, &version, err) &&
        (!evaluation || registry_add_evaluation(t, version.name, evaluation, err)) &&
        operation_succeed(t, task->operation,
                          json_pack("{ss ss}", "model", json_get_string(version.model, "name"),
                                    "modelVersionId", json_get_string(version.model, "versionId")),
                          err);
    bool is_staged = json_is_true(json_object_get(w, "isStaged"));
    if (ok)
        lineage_model(t, task->yard->site.buckets, version.name,
                      is_staged ? "" : json_get_string(wish.model, "artifactUri"));
    model_version_fini(&version);
    drop(t, task);
    return ok;
}

static json_t *find_provenance(const struct task *task, const char *uri,
                               const struct artifact *artifact, struct err *err)
{
    struct txn *t = db_begin_read(task->yard->site.db);
    json_t *provenance =
        provenance_find(t, task->project.number, uri, artifact_written_us(artifact),
                        json_get_string(task->wish, "uploadingJob"));
    json_object_update(provenance, json_object_get(task->wish, "provenance"));
    if (db_end(t, true, err))
        return provenance;
    json_decref(provenance);
    return NULL;
}

static bool upload(const struct task *task, struct err *err)
{
    const struct control_settings *site = &task->yard->site;
    json_t *model = json_object_get(task->wish, "model");
    const char *uri = json_get_string(model, "artifactUri");
    struct artifact *artifact =
        artifact_copy(site->registry, &task->project, uri, task->is_stopping, err);
    json_t *provenance = artifact ? find_provenance(task, uri, artifact, err) : NULL;
    bool ok = provenance != NULL;
    if (ok) {
        if (json_is_true(json_object_get(task->wish, "isStaged")))
            json_object_set_new(model, "artifactUri", json_string(artifact_uri(artifact).text));
        struct txn *t = db_begin_write(site->db);
        ok = db_end(t, add_version(t, task, artifact, provenance, err), err);
    }
    json_decref(provenance);
    artifact_free(artifact);
    return ok;
}

/* `damage` is NULL if all went well. */
static bool finish(const struct task *task, const char *damage, struct err *err)
{
    struct txn *t = db_begin_write(task->yard->site.db);
    const char *exported_to = json_get_string(task->wish, "uri");
    if (!damage && *exported_to)
        lineage_model_export(t, json_get_string(task->wish, "version"), exported_to);
    drop(t, task);
    return db_end(t,
                  damage ? operation_fail(t, task->operation, ERR_DATA_LOSS, damage, err)
                         : operation_succeed(t, task->operation, json_object(), err),
                  err);
}

/* Release both in either case. */
static bool look_up(const struct task *task, struct model_version *version, json_t **files,
                    struct err *err)
{
    const struct control_settings *site = &task->yard->site;
    struct txn *t = db_begin_read(site->db);
    bool ok =
        registry_find(site->registry, t, json_get_string(task->wish, "version"), version, err);
    *files = registry_files(t, version->name);
    return db_end(t, ok && check_not_cancelled(t, task, err), err);
}

static bool export(const struct task *task, struct err *err)
{
    struct registry *registry = task->yard->site.registry;
    const char *uri = json_get_string(task->wish, "uri");
    struct model_version version;
    json_t *files;
    bool ok =
        look_up(task, &version, &files, err) &&
        version_export(registry, &version, files, &task->project, uri, task->is_stopping, err) &&
        finish(task, NULL, err);
    if (!ok)
        version_unexport(registry, files, &task->project, uri);
    json_decref(files);
    model_version_fini(&version);
    return ok;
}

static bool verify(const struct task *task, struct err *err)
{
    struct model_version version;
    json_t *files;
    struct buf damage = BUF_WITH_LIMIT(DAMAGE_MAX_BYTES);
    bool ok = look_up(task, &version, &files, err) &&
              version_verify(&version, files, task->is_stopping, &damage, err) &&
              finish(task, damage.size ? buf_string(&damage) : NULL, err);
    buf_fini(&damage);
    json_decref(files);
    model_version_fini(&version);
    return ok;
}

typedef bool task_function(const struct task *task, struct err *err);

static task_function *function_of(const char *kind)
{
    return strcmp(kind, "upload") == 0 ? upload : strcmp(kind, "export") == 0 ? export : verify;
}

/* Unless it is cancelled, work that was stopped is left for the next start, and work whose store is
 * away for the next try. */
static bool give_up(const struct task *task, const struct err *why, struct err *err)
{
    struct txn *t = db_begin_write(task->yard->site.db);
    bool is_held_up = why->code == ERR_UNAVAILABLE, ok = !is_held_up;
    *err = *why;
    if ((!*task->is_stopping && !is_held_up) || operation_is_cancelling(t, task->operation)) {
        drop(t, task);
        ok = operation_fail(t, task->operation, is_held_up ? ERR_CANCELLED : why->code,
                            why->message, err);
    }
    return db_end(t, ok, err);
}

static bool perform(const struct yard *yard, const char *operation, const atomic_bool *is_stopping,
                    struct err *err)
{
    struct task task = {yard, operation, is_stopping};
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c = sql_query(
        t, "SELECT kind, wish, project FROM model_tasks WHERE operation = ?", sql_text(operation));
    task_function *run = NULL;
    if (cursor_next(&c) && project_find_by_number(t, cursor_int(&c, 2), &task.project)) {
        run = function_of(cursor_text(&c, 0));
        task.wish = cursor_new_json(&c, 1);
    }
    struct err why;
    bool ok = db_end(t, true, err) && (!run || run(&task, &why) || give_up(&task, &why, err));
    json_decref(task.wish);
    return ok;
}

static bool sweep(const struct yard *yard, const char *key, const atomic_bool *is_stopping,
                  struct err *err)
{
    return registry_sweep(yard->site.registry, is_stopping, err);
}

/* Each project has its own few at a time, and a task that is cancelled need not wait its turn. */
static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c =
        sql_query(t, "SELECT operation, project FROM model_tasks ORDER BY project, id");
    for (int64_t project = 0, place = 0; cursor_next(&c); place++) {
        if (project != cursor_int(&c, 1)) {
            project = cursor_int(&c, 1);
            place = 0;
        }
        const char *operation = cursor_text(&c, 0);
        bool is_cancelling = operation_is_cancelling(t, operation);
        if (place < AT_ONCE || is_cancelling)
            chores_start(yard->chores, perform, operation);
        if (is_cancelling)
            chores_interrupt(yard->chores, perform, operation);
    }
    if (registry_needs_sweep(t))
        chores_start(yard->chores, sweep, "the removal of deleted models");
    return db_end(t, true, err);
}

const struct reconciler model_task_reconciler = {"uploads and exports of models", step};
