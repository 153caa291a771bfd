/* The components for models and endpoints. */
#include "base/log.h"
#include "cli/component/launchers.h"
#include "cli/component/payload.h"

/* Returns the operation, once it has succeeded. */
static json_t *operate(struct launch *l, const char *method, const char *path, const json_t *body,
                       struct err *err)
{
    return launch_await_operation(l, launch_change(l, method, path, body, err), err);
}

static const char *response_string(const json_t *operation, const char *field)
{
    return json_get_string(json_object_get(operation, "response"), field);
}

static const char *without_version(struct launch *l, const char *model)
{
    return launch_format(l, "%.*s", (int)strcspn(model, "@"), model);
}

/* A resource's name in the payload, which has it from an input artifact. */
static const char *need_name(const struct launch *l, const char *field, const char *input,
                             struct err *err)
{
    const char *name = json_get_string(l->payload, field);
    if (slice_starts_with(slice_of(name), SLICE("projects/")))
        return name;
    err_format(err, ERR_INVALID_ARGUMENT,
               "the input `%s` must be an artifact whose metadata has a resourceName, like "
               "projects/P/locations/L/%ss/ID",
               input, input);
    return NULL;
}

json_t *launch_unmanaged_model(struct launch *l)
{
    const json_t *artifact = launch_input(l, "unmanaged_container_model");
    const json_t *metadata = json_object_get(artifact, "metadata");
    if (!artifact)
        return NULL;
    json_t *model = json_pack("{ss sO* sO*}", "artifactUri", json_get_string(artifact, "uri"),
                              "containerSpec", json_object_get(metadata, "containerSpec"),
                              "predictSchemata", json_object_get(metadata, "predictSchemata"));
    payload_prune(model);
    return launch_keep(l, model);
}

void launch_output_model(struct launch *l, const char *name, const char *version)
{
    launch_output_resource(
        l, "model", *version ? launch_format(l, "%s@%s", without_version(l, name), version) : name);
}

bool launch_model_upload(struct launch *l, struct err *err)
{
    const char *parent = without_version(l, launch_argument(l, "parent_model_name"));
    json_object_update(l->payload, launch_unmanaged_model(l));
    launch_label(l, l->payload);
    json_t *request =
        launch_keep(l, json_pack("{sO ss}", "model", l->payload, "parentModel", parent));
    const json_t *done = operate(l, "POST", launch_path(l, "", "models:upload"), request, err);
    if (done)
        launch_output_model(l, response_string(done, "model"),
                            response_string(done, "modelVersionId"));
    return done != NULL;
}

bool launch_model_get(struct launch *l, struct err *err)
{
    const char *below = launch_format(l, "models/%s", launch_argument(l, "model_name"));
    const json_t *model = launch_get(l, launch_path(l, "", below), err);
    if (model)
        launch_output_model(l, json_get_string(model, "name"), json_get_string(model, "versionId"));
    return model != NULL;
}

bool launch_model_export(struct launch *l, struct err *err)
{
    const char *model = need_name(l, "name", "model", err);
    const json_t *done =
        model ? operate(l, "POST", launch_format(l, "%s:export", model), l->payload, err) : NULL;
    const json_t *info = json_object_get(json_object_get(done, "metadata"), "outputInfo");
    return done && (!info || launch_write_parameter(l, "output_info", info, err));
}

bool launch_model_delete(struct launch *l, struct err *err)
{
    const char *model = need_name(l, "model", "model", err);
    return model && operate(l, "DELETE", without_version(l, model), NULL, err);
}

bool launch_endpoint_create(struct launch *l, struct err *err)
{
    launch_label(l, l->payload);
    const json_t *done = operate(l, "POST", launch_path(l, "", "endpoints"), l->payload, err);
    if (done)
        launch_output_resource(l, "endpoint", response_string(done, "name"));
    return done != NULL;
}

bool launch_endpoint_delete(struct launch *l, struct err *err)
{
    const char *endpoint = need_name(l, "endpoint", "endpoint", err);
    return endpoint && operate(l, "DELETE", endpoint, NULL, err);
}

/* Most pipelines give no split, and expect an endpoint's first model to answer. */
bool launch_deploy(struct launch *l, struct err *err)
{
    const char *name = need_name(l, "endpoint", "endpoint", err);
    const json_t *endpoint = name ? launch_get(l, name, err) : NULL;
    if (!endpoint)
        return false;
    bool has_split = json_object_get(l->payload, "traffic_split") != NULL;
    if (!has_split && json_object_size(json_object_get(endpoint, "trafficSplit")))
        log_warning("there is no traffic_split, so the endpoint's traffic stays where it is");
    else if (!has_split)
        json_object_set_new(l->payload, "traffic_split", json_pack("{si}", "0", 100));
    return operate(l, "POST", launch_format(l, "%s:deployModel", name), l->payload, err) != NULL;
}

/* The project may be named by its id, and the model's version may be left out. */
static const char *find_deployed(const json_t *endpoint, const char *model)
{
    struct slice version = slice_of(path_name(model)), id = slice_take_until(&version, '@');
    const json_t *all = json_object_get(endpoint, "deployedModels");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *deployed = json_array_get(all, i);
        if (slice_equal(slice_of(path_name(json_get_string(deployed, "model"))), id) &&
            (version.size == 0 ||
             slice_equal(json_slice(json_object_get(deployed, "modelVersionId")), version)))
            return json_get_string(deployed, "id");
    }
    return NULL;
}

/* It asks even if the model is not there: an earlier attempt may have begun to undeploy it. */
bool launch_undeploy(struct launch *l, struct err *err)
{
    const char *model = need_name(l, "model", "model", err);
    const char *name = model ? need_name(l, "endpoint", "endpoint", err) : NULL;
    const json_t *endpoint = name ? launch_get(l, name, err) : NULL;
    if (!endpoint)
        return false;
    const char *id = find_deployed(endpoint, model);
    json_t *request =
        launch_keep(l, json_pack("{ss sO*}", "deployedModelId", id ? id : "none", "trafficSplit",
                                 json_object_get(l->payload, "traffic_split")));
    json_t *begun =
        launch_change(l, "POST", launch_format(l, "%s:undeployModel", name), request, err);
    if (!begun && !id)
        return err_set(err, ERR_NOT_FOUND, "%s is not deployed to %s", model, name);
    return launch_await_operation(l, begun, err) != NULL;
}
