#include "cli/endpoint_client.h"

#include "base/text.h"
#include "engine/model/model.h"
#include "platform/control/serving/traffic_split.h"

json_t *endpoint_client_get(struct remote *r, const char *word, struct err *err)
{
    return resource_client_find(r, "endpoints", "endpoint", word, err);
}

json_t *endpoint_client_create(struct remote *r, const char *region, const char *id, json_t *fields,
                               struct err *err)
{
    json_t *operation =
        remote_ask(r, "POST", fields, err, "/v1/projects/%s/locations/%s/endpoints?endpointId=%s",
                   remote_escape(r, r->project), remote_escape(r, region), remote_escape(r, id));
    json_t *endpoint = json_incref(json_object_get(operation, "response"));
    json_object_del(endpoint, "@type");
    json_decref(operation);
    return endpoint;
}

json_t *endpoint_client_update(struct remote *r, const json_t *endpoint, const char *field,
                               json_t *value, struct err *err)
{
    return remote_ask(r, "PATCH", json_pack("{so}", field, value), err, "/v1/%s?updateMask=%s",
                      json_get_string(endpoint, "name"), field);
}

json_t *endpoint_client_deployments(struct remote *r, const json_t *endpoint, struct err *err)
{
    json_t *details =
        remote_ask(r, "GET", NULL, err, "/trainyard/v1/%s", json_get_string(endpoint, "name"));
    json_t *deployments = json_incref(json_object_get(details, "deployments"));
    json_decref(details);
    return deployments;
}

bool endpoint_client_undeploy(struct remote *r, const json_t *endpoint, const char *id,
                              const json_t *split, struct err *err)
{
    json_t *body = json_pack("{ss sO*}", "deployedModelId", id, "trafficSplit", split);
    json_t *operation =
        remote_ask(r, "POST", body, err, "/v1/%s:undeployModel", json_get_string(endpoint, "name"));
    json_t *response = resource_client_wait(r, operation, NULL, err);
    json_decref(response);
    return response != NULL;
}

static bool is_called(const json_t *deployment, const char *word)
{
    struct slice version = slice_of(path_name(json_get_string(deployment, "version")));
    struct slice number = version, model = slice_take_until(&number, '@');
    return !word || slice_equal(version, slice_of(word)) || slice_equal(model, slice_of(word)) ||
           (*word == '@' && slice_equal(number, slice_of(word + 1)));
}

json_t *deployments_pick(const json_t *deployments, const char *word, struct err *err)
{
    json_t *found = NULL, *d;
    size_t i, count = 0;
    json_array_foreach(deployments, i, d) {
        if (word && strcmp(word, json_get_string(d, "id")) == 0)
            return d;
        if (is_called(d, word) && strcmp(json_get_string(d, "phase"), "draining") != 0) {
            found = d;
            count++;
        }
    }
    if (count == 1)
        return found;
    if (count > 1)
        err_format(err, ERR_INVALID_ARGUMENT, "name one deployed model");
    else if (word)
        err_format(err, ERR_NOT_FOUND, "\"%s\" is not deployed at this endpoint",
                   text_shown(slice_of(word)).text);
    else
        err_format(err, ERR_NOT_FOUND, "no model is deployed at this endpoint");
    json_array_foreach(deployments, i, d)
        err_append(err, "%s%s (%s)", i ? ", " : "; the endpoint has ", json_get_string(d, "id"),
                   path_name(json_get_string(d, "version")));
    return NULL;
}

json_t *deployments_busiest(const json_t *deployments, const json_t *endpoint)
{
    const json_t *split = json_object_get(endpoint, "trafficSplit");
    json_t *busiest = NULL, *d;
    size_t i;
    json_array_foreach(deployments, i, d)
        if (split_percent(split, json_get_string(d, "id")) >
            split_percent(split, json_get_string(busiest, "id")))
            busiest = d;
    return busiest;
}

bool deployment_fetch_schema(struct remote *r, const json_t *deployment, struct schema *schema)
{
    struct slice folder = slice_of(json_get_string(deployment, "filesUri"));
    if (!json_is_true(json_object_get(deployment, "isBuiltIn")) ||
        !slice_take_prefix(&folder, SLICE("gs://")))
        return false;
    struct slice bucket = slice_take_until(&folder, '/');
    struct err unknown;
    json_t *document =
        remote_ask(r, "GET", NULL, &unknown, "/storage/v1/b/%.*s/o/%s?alt=media", (int)bucket.size,
                   bucket.data, remote_escape(r, path_join(folder.data, MODEL_FILE).text));
    bool ok = document && schema_from_json(schema, json_object_get(document, "schema"), &unknown);
    json_decref(document);
    return ok;
}
