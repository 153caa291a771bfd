#include "platform/control/kfp/step/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "platform/control/kfp/step/placeholder.h"
#include "platform/control/kfp/step/value.h"
#include "platform/control/metadata/metadata.h"
#include "platform/db/resources.h"

#define SCHEMA_VERSION "0.0.1"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define ID_MAX_BYTES 128

static const char *const execution_states[] = {
    [STEP_PENDING] = "NEW",   [STEP_RUNNING] = "RUNNING", [STEP_SUCCEEDED] = "COMPLETE",
    [STEP_CACHED] = "CACHED", [STEP_FAILED] = "FAILED",   [STEP_CANCELLED] = "CANCELLED"};

struct run_nodes {
    struct metadata_name pipeline, run, execution;
};

static struct run_nodes nodes_of(struct txn *t, const char *run)
{
    struct run_nodes n = {0};
    struct cursor c = sql_query(
        t, "SELECT pipeline_context, run_context, execution FROM kfp_run_nodes WHERE run = ?",
        sql_text(run));
    if (cursor_next(&c)) {
        snprintf(n.pipeline.text, sizeof n.pipeline.text, "%s", cursor_text(&c, 0));
        snprintf(n.run.text, sizeof n.run.text, "%s", cursor_text(&c, 1));
        snprintf(n.execution.text, sizeof n.execution.text, "%s", cursor_text(&c, 2));
    }
    return n;
}

/* An edge to a node that has been deleted is left out. */
static bool join_run(struct txn *t, const struct run_nodes *n, const char *member)
{
    struct err ignored;
    bool has_joined = metadata_add_member(t, n->run.text, member, &ignored);
    return metadata_add_member(t, n->pipeline.text, member, &ignored) && has_joined;
}

static bool add_event(struct txn *t, const char *execution, enum metadata_role role,
                      const json_t *artifact)
{
    struct err ignored;
    return metadata_add_event(t, execution, role, json_get_string(artifact, "name"), NULL,
                              &ignored);
}

static json_t *new_parameter_metadata(const char *side, const json_t *parameters)
{
    json_t *metadata = json_object(), *value;
    const char *name;
    json_object_foreach((json_t *)parameters, name, value) {
        json_t *key = json_sprintf("%s:%s", side, name);
        if (!slice_starts_with(slice_of(name), SLICE(CHANNEL_PREFIX)))
            json_object_set_new(metadata, json_string_value(key), value_tidy(value));
        json_decref(key);
    }
    return metadata;
}

static json_t *new_execution(const char *title, const char *name, const json_t *parameters)
{
    return json_pack("{ss ss ss ss so}", "displayName", name, "schemaTitle", title, "schemaVersion",
                     SCHEMA_VERSION, "state", "RUNNING", "metadata",
                     new_parameter_metadata("input", parameters));
}

static json_t *end_execution(struct txn *t, const char *execution, enum step_state state,
                             const json_t *outputs)
{
    struct err ignored;
    json_t *metadata = new_parameter_metadata("output", json_object_get(outputs, "parameters"));
    return metadata_merge(
        t, execution, json_pack("{ss so}", "state", execution_states[state], "metadata", metadata),
        &ignored);
}

/* Adds their events, and shows them in the detail. */
static void link_artifacts(struct txn *t, const struct step *s, enum metadata_role role,
                           const json_t *artifacts)
{
    const struct run_nodes n = nodes_of(t, s->run);
    json_t *shown = json_object(), *list;
    const char *name;
    json_object_foreach((json_t *)artifacts, name, list) {
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *artifact = json_array_get(list, i);
            add_event(t, s->execution, role, artifact);
            join_run(t, &n, json_get_string(artifact, "name"));
            if (role == METADATA_OUTPUT &&
                strcmp(json_get_string(artifact, "schemaTitle"), "system.Metrics") == 0)
                add_event(t, n.execution.text, role, artifact);
        }
        json_object_set_new(shown, name,
                            json_pack("{sO*}", "artifacts", json_array_size(list) ? list : NULL));
    }
    if (json_object_size(shown))
        json_object_set(s->detail, role == METADATA_INPUT ? "inputs" : "outputs", shown);
    json_decref(shown);
}

void trace_begin(struct txn *t, const struct step *s, const json_t *inputs, const char *cached_from,
                 const char *miss)
{
    bool imports = json_object_get(s->executor, "importer");
    json_t *fields =
        new_execution(imports ? "system.ImporterExecution" : "system.ContainerExecution", s->name,
                      json_object_get(inputs, "parameters"));
    if (cached_from) {
        json_object_set_new(fields, "description",
                            json_sprintf("Cached from the run %s.", path_name(cached_from)));
        json_object_set_new(fields, "labels",
                            json_pack("{ss}", CACHED_FROM_LABEL, path_name(cached_from)));
    } else if (miss) {
        json_object_set_new(fields, "description", json_sprintf("Not cached: %s.", miss));
    }
    struct err ignored;
    metadata_default_store(t, s->run);
    json_object_set_new(s->detail, "execution", metadata_create(t, s->execution, fields, &ignored));
    const struct run_nodes n = nodes_of(t, s->run);
    join_run(t, &n, s->execution);
    link_artifacts(t, s, METADATA_INPUT, json_object_get(inputs, "artifacts"));
}

/* It keeps the name that its step was told, unless it stands for a resource. */
static json_t *store_artifact(struct txn *t, const char *store, const json_t *artifact)
{
    const char *name = json_get_string(artifact, "name");
    json_t *fields = json_deep_copy(artifact);
    json_object_del(fields, "name");
    json_object_set_new(fields, "state", json_string("LIVE"));
    struct err ignored;
    return *name && !json_object_get(json_object_get(artifact, "metadata"), "resourceName")
               ? metadata_create(t, name, fields, &ignored)
               : metadata_record_artifact(t, store, fields, &ignored);
}

void trace_end(struct txn *t, const struct step *s, enum step_state state, json_t *outputs)
{
    struct metadata_name store = metadata_default_store(t, s->run);
    const char *name;
    json_t *list;
    json_object_foreach(json_object_get(outputs, "artifacts"), name, list)
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!json_object_get(json_array_get(list, i), "createTime"))
                json_array_set_new(list, i, store_artifact(t, store.text, json_array_get(list, i)));
    link_artifacts(t, s, METADATA_OUTPUT, json_object_get(outputs, "artifacts"));
    json_object_set_new(s->detail, "execution", end_execution(t, s->execution, state, outputs));
}

static bool is_id(const char *text)
{
    return *text && strlen(text) <= ID_MAX_BYTES && !text[strspn(text, ID_CHARACTERS)];
}

static json_t *new_context(const char *title, const char *name)
{
    return json_pack("{ss ss ss}", "displayName", name, "schemaTitle", title, "schemaVersion",
                     SCHEMA_VERSION);
}

/* Its id is its name, unless that cannot be one or an experiment has taken it. */
static json_t *ensure_pipeline(struct txn *t, const char *store, const char *name, struct err *err)
{
    if (is_id(name)) {
        json_t *context = metadata_ensure(t, metadata_name(store, METADATA_CONTEXT, name).text,
                                          new_context("system.Pipeline", name), err);
        if (strcmp(json_get_string(context, "schemaTitle"), "system.Pipeline") == 0)
            return context;
        json_decref(context);
    }
    struct path id = path_format("pipeline-%016" PRIx64, checksum_of(name, strlen(name)));
    return metadata_ensure(t, metadata_name(store, METADATA_CONTEXT, id.text).text,
                           new_context("system.Pipeline", name), err);
}

/* Takes a node that is NULL if it could not be made. */
static bool was_made(json_t *node)
{
    json_decref(node);
    return node != NULL;
}

json_t *steps_record_run(struct txn *t, const struct step_run *run, const json_t *parameters,
                         struct err *err)
{
    const char *name = json_get_string(run->job, "name"), *id = path_name(name);
    struct metadata_name store = metadata_default_store(t, name);
    json_t *pipeline = ensure_pipeline(t, store.text, run->pipeline, err), *context = NULL;
    struct run_nodes n = {.run = metadata_name(store.text, METADATA_CONTEXT, id),
                          .execution = metadata_name(store.text, METADATA_EXECUTION, NULL)};
    snprintf(n.pipeline.text, sizeof n.pipeline.text, "%s", json_get_string(pipeline, "name"));
    if (!is_id(id) || metadata_id(t, n.run.text))
        n.run = metadata_name(store.text, METADATA_CONTEXT, NULL);
    if (pipeline &&
        was_made(metadata_create(t, n.run.text, new_context("system.PipelineRun", id), err)) &&
        was_made(metadata_create(t, n.execution.text, new_execution("system.Run", id, parameters),
                                 err)) &&
        metadata_add_member(t, n.pipeline.text, n.run.text, err))
        context = resource_get(t, n.run.text, err);
    if (!context) {
        json_decref(pipeline);
        return NULL;
    }
    join_run(t, &n, n.execution.text);
    sql_run(t, "REPLACE INTO kfp_run_nodes VALUES (?, ?, ?, ?)", sql_text(name),
            sql_text(n.pipeline.text), sql_text(n.run.text), sql_text(n.execution.text));
    return json_pack("{so so}", "pipelineContext", pipeline, "pipelineRunContext", context);
}

bool steps_record_run_end(struct txn *t, const char *run, enum step_state state,
                          const json_t *outputs, struct err *err)
{
    json_decref(end_execution(t, nodes_of(t, run).execution.text, state, outputs));
    return db_check(t, err);
}
