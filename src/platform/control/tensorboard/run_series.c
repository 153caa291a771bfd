#include "platform/control/tensorboard/run_series.h"

#include "platform/control/metadata/metadata.h"
#include "platform/control/tensorboard/tensorboard.h"
#include "platform/db/resources.h"

#define BACKING_KEY "backing_tensorboard_resource"

static struct path link_of(const char *context)
{
    const char *id = path_name(context);
    int store_size = (int)(id - context) - (int)strlen("/contexts/");
    return path_format("%.*s/artifacts/%s-tb-run", MAX(store_size, 0), context, id);
}

/* What a member of the node's metadata names, or "". Clients write those, so one that is not of
 * `collection`, in a Tensorboard beside the node, counts as absent. */
static struct path follow(struct txn *t, const json_t *node, const char *member,
                          const char *collection)
{
    const char *name = json_get_string(json_object_get(node, "metadata"), member);
    bool is_sound = slice_ends_with(slice_between(name, path_name(name)), slice_of(collection)) &&
                    tensorboard_is_beside(t, name, json_get_string(node, "name"));
    return path_format("%s", is_sound ? name : "");
}

struct path run_series_locate(struct txn *t, const char *context)
{
    struct err absent;
    json_t *link = resource_get(t, link_of(context).text, &absent);
    struct path run = follow(t, link, "resourceName", "/runs/");
    json_decref(link);
    return run;
}

int64_t run_series_find(struct txn *t, const char *context, const char *key)
{
    struct path run = run_series_locate(t, context);
    return *run.text ? tensorboard_find_scalars(t, run.text, key) : 0;
}

struct cursor run_series_list(struct txn *t, const char *context)
{
    struct path run = run_series_locate(t, context);
    return *run.text ? tensorboard_list_scalars(t, run.text) : (struct cursor){t};
}

static json_t *find_experiment(struct txn *t, const char *context, struct err *err)
{
    json_t *run = resource_get(t, context, err), *found = NULL;
    const json_t *parents = json_object_get(run, "parentContexts");
    for (size_t i = 0; !found && i < json_array_size(parents); i++) {
        json_t *parent = resource_get(t, json_string_value(json_array_get(parents, i)), err);
        if (strcmp(json_get_string(parent, "schemaTitle"), "system.Experiment") == 0)
            found = json_incref(parent);
        json_decref(parent);
    }
    if (run && !found)
        err_format(err, ERR_FAILED_PRECONDITION, "%s is in no experiment", context);
    json_decref(run);
    return found;
}

static bool was_stored(json_t *node)
{
    json_decref(node);
    return node != NULL;
}

static bool ensure_backing(struct txn *t, const json_t *experiment, struct path *tensorboard,
                           struct err *err)
{
    const char *name = json_get_string(experiment, "name");
    *tensorboard = follow(t, experiment, BACKING_KEY, "/tensorboards/");
    return *tensorboard->text ||
           (tensorboard_ensure_default(t, name, tensorboard, err) &&
            was_stored(metadata_merge(
                t, name, json_pack("{s{ss}}", "metadata", BACKING_KEY, tensorboard->text), err)));
}

/* The SDK gives a run's context the id EXPERIMENT-RUN. */
static bool make_run(struct txn *t, const json_t *experiment, const char *context, struct path *run,
                     struct err *err)
{
    const char *experiment_id = path_name(json_get_string(experiment, "name"));
    struct slice id = slice_of(path_name(context)), rest = id;
    if (slice_take_prefix(&rest, slice_of(experiment_id)) && slice_take_prefix(&rest, SLICE("-")) &&
        rest.size && rest.data[0] != '-')
        id = rest;
    struct path tensorboard;
    if (!ensure_backing(t, experiment, &tensorboard, err))
        return false;
    struct path parent = path_format("%s/experiments/%s", tensorboard.text, experiment_id);
    *run = path_format("%s/runs/%s", parent.text, id.data);
    return tensorboard_ensure(t, parent.text,
                              json_pack("{ss s{ss}}", "displayName", experiment_id, "labels",
                                        "vertex_tensorboard_experiment_source",
                                        "vertex_experiment"),
                              err) &&
           tensorboard_ensure(t, run->text, json_pack("{ss}", "displayName", id.data), err);
}

static bool link_run(struct txn *t, const char *context, const char *run, struct err *err)
{
    struct path link = link_of(context);
    struct slice region = slice_of(strstr(run, "/locations/") + strlen("/locations/"));
    region = slice_take_until(&region, '/');
    json_t *uri = json_sprintf("https://%.*s-aiplatform.googleapis.com/v1/%s", (int)region.size,
                               region.data, run);
    json_t *fields = json_pack("{so ss ss ss s{ss sb}}", "uri", uri, "state", "LIVE", "schemaTitle",
                               "google.VertexTensorboardRun", "schemaVersion", "0.0.1", "metadata",
                               "resourceName", run, "vertex_experiment_tracking", true);
    metadata_delete(t, link.text); /* one that has outlived its run */
    return was_stored(metadata_create(t, link.text, fields, err)) &&
           metadata_add_member(t, context, link.text, err);
}

static bool back_run(struct txn *t, const char *context, struct path *run, struct err *err)
{
    if (strlen(path_name(context)) > RUN_SERIES_MAX_ID_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a run with time series may have an id of at most %d bytes",
                       RUN_SERIES_MAX_ID_BYTES);
    json_t *experiment = find_experiment(t, context, err);
    bool ok = experiment && make_run(t, experiment, context, run, err) &&
              link_run(t, context, run->text, err);
    json_decref(experiment);
    return ok;
}

int64_t run_series_ensure(struct txn *t, const char *context, const char *key, struct err *err)
{
    struct path run = run_series_locate(t, context);
    return *run.text || back_run(t, context, &run, err)
               ? tensorboard_ensure_scalars(t, run.text, key, err)
               : 0;
}
