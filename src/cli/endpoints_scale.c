/* `trainyard endpoints scale`. */
#include "cli/endpoint_report.h"
#include "cli/replica_flags.h"

static bool asks_for_resources(const struct endpoint_options *o)
{
    return o->min_replicas != NOT_GIVEN || o->max_replicas != NOT_GIVEN ||
           o->cpu_percent != NOT_GIVEN || o->machine_type || o->accelerators.name ||
           o->service_account;
}

static bool change_options(const struct endpoint_call *c, const char *id, json_t *options,
                           struct err *err)
{
    json_t *all = remote_ask(c->remote, "PATCH", json_incref(options), err,
                             "/trainyard/v1/%s/deployedModels/%s/options",
                             json_get_string(c->endpoint, "name"), id);
    json_decref(all);
    return all != NULL;
}

static bool change_resources(const struct endpoint_call *c, const json_t *d, struct err *err)
{
    json_t *wanted = replica_flags_model(c->options, json_object_get(d, "deployedModel"));
    json_object_set(wanted, "id", json_object_get(d, "id"));
    json_t *body = json_pack("{so ss}", "deployedModel", wanted, "updateMask",
                             "dedicatedResources,serviceAccount");
    json_t *response = endpoint_verb_await(c, "/v1beta1", "mutateDeployedModel", body, err);
    json_decref(response);
    return response != NULL;
}

static bool scale(const struct endpoint_call *c, struct err *err)
{
    const json_t *d = deployments_pick(c->deployments, endpoint_call_operand(c, 1), err);
    const char *id = json_get_string(d, "id");
    json_t *options = json_object(), *deployments = NULL;
    bool is_built_in = json_is_true(json_object_get(d, "isBuiltIn"));
    bool ok = d && replica_flags_options(c->options, is_built_in, options, err);
    if (ok && json_object_size(options) == 0 && !asks_for_resources(c->options))
        ok = err_set(err, ERR_INVALID_ARGUMENT, "say what to change, such as --min-replicas 2");
    ok = ok && (json_object_size(options) == 0 || change_options(c, id, options, err)) &&
         (!asks_for_resources(c->options) || change_resources(c, d, err)) &&
         (deployments = endpoint_client_deployments(c->remote, c->endpoint, err)) &&
         (d = deployments_pick(deployments, id, err));
    if (ok && c->options->remote.json)
        command_print_json(json_incref((json_t *)d));
    else if (ok)
        endpoint_report_deployment(c->endpoint, d);
    json_decref(deployments);
    json_decref(options);
    return ok;
}

static enum exit_status run_scale(int argc, char **argv)
{
    return endpoint_verb_run_on_one(&endpoints_scale_verb, scale, argc, argv);
}

const struct command endpoints_scale_verb = {
    .name = "endpoints scale",
    .synopsis = "ENDPOINT [DEPLOYED] FLAGS",
    .summary = "Change a deployed model's replicas and options",
    .description =
        "Changes what the flags name, and waits until it holds. Another machine type or\n"
        "service account replaces the replicas one by one.\n",
    .examples = "  trainyard endpoints scale churn --min-replicas 2 --max-replicas 8\n",
    .groups = ENDPOINT_FLAGS({"Replicas", replica_flags}),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_scale,
};
