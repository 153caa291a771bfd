/* `trainyard endpoints deploy`. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/endpoint_example.h"
#include "cli/endpoint_report.h"
#include "cli/model_client.h"
#include "cli/replica_flags.h"
#include "platform/control/serving/traffic_split.h"
#include "platform/executor/images.h"

/* The others share the rest as they share the traffic now. */
static json_t *new_split(const json_t *endpoint, size_t percent)
{
    const json_t *current = json_object_get(endpoint, "trafficSplit");
    json_t *wished = json_pack("{sI}", SPLIT_NEW_MODEL, (json_int_t)percent);
    json_t *ids = json_pack("[s]", SPLIT_NEW_MODEL), *share;
    const char *id;
    json_object_foreach((json_t *)current, id, share)
        json_array_append_new(ids, json_string(id));
    json_t *split = split_settle(wished, current, ids);
    json_decref(ids);
    json_decref(wished);
    return split;
}

/* Those that had traffic before, and have none now. */
static bool retire_old(const struct endpoint_call *c, struct err *err)
{
    const json_t *split = json_object_get(c->endpoint, "trafficSplit");
    json_t *d;
    size_t i;
    json_array_foreach(c->deployments, i, d) {
        const char *id = json_get_string(d, "id"),
                   *version = path_name(json_get_string(d, "version"));
        if (!split_percent(split, id))
            continue;
        if (!endpoint_client_undeploy(c->remote, c->endpoint, id, NULL, err) &&
            err->code != ERR_NOT_FOUND)
            return err_wrap(err, "the new model serves, but %s is still deployed", version);
        log_info("Undeployed %s, once it had finished its requests", version);
    }
    return true;
}

static bool show_deployed(const struct endpoint_call *c, const char *id, struct err *err)
{
    json_t *deployments = endpoint_client_deployments(c->remote, c->endpoint, err);
    const json_t *d = deployments ? deployments_pick(deployments, id, err) : NULL;
    if (!d) {
        json_decref(deployments);
        return false;
    }
    endpoint_warn_of_packages(d);
    struct buf curl = BUF_WITH_LIMIT(MIB);
    bool has_instance = endpoint_example(c->remote, c->endpoint, d, &curl);
    if (c->options->remote.json) {
        command_print_json(json_pack("{sO sO so}", "endpoint", json_object_get(c->endpoint, "name"),
                                     "deployment", d, "curl", json_of_slice(buf_slice(&curl))));
    } else {
        log_info(
            "Ask it with `trainyard endpoints predict %s FILE`, or %s:", resource_id(c->endpoint),
            has_instance ? "like this" : "put {\"instances\": [...]} in " EXAMPLE_FILE " and run");
        puts(buf_string(&curl));
    }
    buf_fini(&curl);
    json_decref(deployments);
    return true;
}

/* Takes `options`. */
static bool deploy_to(const struct endpoint_call *c, const json_t *model, json_t *options,
                      struct err *err)
{
    const struct endpoint_options *o = c->options;
    const json_t *old = deployments_busiest(c->deployments, c->endpoint);
    bool replaces = o->traffic_percent == NOT_GIVEN;
    json_t *wanted = replica_flags_model(o, json_object_get(old, "deployedModel"));
    struct slice name = json_slice(json_object_get(model, "name"));
    name = slice_take_until(&name, '@');
    struct path version =
        path_format("%.*s@%s", (int)name.size, name.data, json_get_string(model, "versionId"));
    json_object_set_new(wanted, "model", json_string(version.text));
    json_object_update_missing(options, json_object_get(old, "options"));

    log_info("Deploying %s to the endpoint %s", path_name(version.text), resource_id(c->endpoint));
    double start = clock_seconds();
    json_t *body =
        json_pack("{so so so}", "deployedModel", wanted, "options", options, "trafficSplit",
                  new_split(c->endpoint, replaces ? 100 : o->traffic_percent));
    json_t *response = endpoint_verb_await(c, "/trainyard/v1", "deployModel", body, err);
    if (!response && old && err->code != ERR_UNAVAILABLE)
        log_info("%s still has its traffic.", path_name(json_get_string(old, "version")));
    const char *id = json_get_string(json_object_get(response, "deployedModel"), "id");
    if (response)
        log_info("It serves as the deployed model %s, after %.1f s", id, clock_seconds() - start);
    bool ok = response && (!replaces || retire_old(c, err)) && show_deployed(c, id, err);
    json_decref(response);
    return ok;
}

static json_t *find_or_create(const struct endpoint_call *c, const json_t *model, struct err *err)
{
    struct slice id = slice_of(resource_id(model));
    const char *name = c->options->endpoint
                           ? c->options->endpoint
                           : arena_copy(&c->remote->arena, slice_take_until(&id, '@')).data;
    json_t *endpoint = endpoint_client_get(c->remote, name, err);
    return endpoint || err->code != ERR_NOT_FOUND || strchr(name, '/')
               ? endpoint
               : endpoint_verb_create(c, resource_region(c->remote, model), name, err);
}

static bool is_built_in(const json_t *model)
{
    return image_is_built_in(json_get_string(json_object_get(model, "containerSpec"), "imageUri"));
}

static bool deploy(const struct endpoint_call *given, struct err *err)
{
    struct endpoint_call c = *given;
    json_t *options = json_object(), *model = NULL, *endpoint = NULL, *deployments = NULL;
    bool ok =
        (model = model_client_get(c.remote, c.operands->items[0], err)) &&
        replica_flags_options(c.options, is_built_in(model), options, err) &&
        (c.endpoint = endpoint = find_or_create(&c, model, err)) &&
        (c.deployments = deployments = endpoint_client_deployments(c.remote, endpoint, err)) &&
        deploy_to(&c, model, json_incref(options), err);
    json_decref(deployments);
    json_decref(endpoint);
    json_decref(model);
    json_decref(options);
    return ok;
}

static enum exit_status run_deploy(int argc, char **argv)
{
    return endpoint_verb_run(&endpoints_deploy_verb, deploy, argc, argv);
}

static const struct flag deploy_flags[] = {
    {"endpoint", "NAME", "By default it is named after the model.", FLAG_TEXT,
     ENDPOINT_OPTION(endpoint)},
    {"traffic", "PERCENT", "Take only this share, and keep the other models deployed.", FLAG_SIZE,
     ENDPOINT_OPTION(traffic_percent), 0, 100},
    {0},
};

const struct command endpoints_deploy_verb = {
    .name = "endpoints deploy",
    .synopsis = "MODEL[@VERSION] [--endpoint NAME] [FLAGS]",
    .summary = "Serve a model, or replace what an endpoint serves",
    .description =
        "Creates the endpoint if need be, waits until the model answers, and prints a curl\n"
        "command that asks it. What the endpoint served before is undeployed with no request\n"
        "lost, and its replica settings are kept. Ctrl-C gives up, and leaves that serving.\n",
    .examples = "  trainyard endpoints deploy churn\n"
                "  trainyard endpoints deploy churn@2 --traffic 10\n"
                "  trainyard endpoints deploy iris --min-replicas 0 --option idle_seconds=60\n",
    .groups = ENDPOINT_FLAGS({"Flags", deploy_flags}, {"Replicas", replica_flags}),
    .least_operands = 1,
    .most_operands = 1,
    .run = run_deploy,
};
