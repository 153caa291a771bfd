/* `trainyard endpoints deploy` and `scale`. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/endpoint_example.h"
#include "cli/endpoint_report.h"
#include "cli/endpoint_verb.h"
#include "cli/instance_file.h"
#include "cli/model_client.h"
#include "platform/control/serving/deployed_model.h"
#include "platform/control/serving/serving_options.h"
#include "platform/control/serving/traffic_split.h"

#define WARM_UP_INSTANCES 8

static bool add_warm_up(void *bodies, struct slice instance, struct err *err)
{
    if (json_array_size(bodies) == WARM_UP_INSTANCES)
        return true;
    json_error_t problem;
    json_t *parsed = json_loadb(instance.data, instance.size, JSON_DECODE_ANY, &problem);
    if (!parsed)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s", problem.text);
    json_array_append_new(bodies, json_pack("{s[o]}", "instances", parsed));
    return true;
}

/* Adds to `options` those that the flags set. A null stands for the default. */
static bool add_options(const struct endpoint_options *o, json_t *options, struct err *err)
{
    json_object_update(options, o->settings);
    if (o->warm_up) {
        json_t *bodies = json_array();
        json_object_set_new(options, "warm_up", bodies);
        struct instance_reading reading = {
            .as_objects = true, .visit = add_warm_up, .context = bodies};
        if (!instance_file_read(o->warm_up, &reading, err))
            return err_wrap(err, "--warm-up");
    }
    struct serving_options checked;
    return serving_options_read(options, &checked, err) || err_wrap(err, "--option");
}

static bool asks_for_resources(const struct endpoint_options *o)
{
    return o->min_replicas != NOT_GIVEN || o->max_replicas != NOT_GIVEN ||
           o->cpu_percent != NOT_GIVEN || o->machine_type || o->service_account;
}

/* A new DeployedModel with the resources of `like`, which may be NULL, and then of the flags. A
 * bound that is not given makes way for one that is. */
static json_t *new_deployed_model(const struct endpoint_options *o, json_t *like)
{
    struct deployment d = {.deployed_model = like};
    deployed_model_read(&d);
    size_t least = like ? d.min_replicas : 1, most = like ? d.max_replicas : 1;
    least = o->min_replicas != NOT_GIVEN ? o->min_replicas : MIN(least, o->max_replicas);
    most = o->max_replicas != NOT_GIVEN ? o->max_replicas : MAX(most, least);
    json_t *resources = json_pack("{sI sI}", "minReplicaCount", (json_int_t)least,
                                  "maxReplicaCount", (json_int_t)most);
    if (o->machine_type)
        json_object_set_new(
            resources, "machineSpec",
            json_pack("{so}", "machineType", json_of_slice(slice_of(o->machine_type))));
    if (o->cpu_percent != NOT_GIVEN)
        json_object_set_new(
            resources, "autoscalingMetricSpecs",
            json_pack("[{ss sI}]", "metricName", CPU_METRIC, "target", (json_int_t)o->cpu_percent));
    json_object_update_missing(resources, json_object_get(like, "dedicatedResources"));
    if (json_get_count(resources, "requiredReplicaCount") > least)
        json_object_del(resources, "requiredReplicaCount");
    const char *account =
        o->service_account ? o->service_account : json_get_string(like, "serviceAccount");
    return json_pack("{so so sO*}", "dedicatedResources", resources, "serviceAccount",
                     json_of_slice(slice_of(account)), "disableContainerLogging",
                     json_object_get(like, "disableContainerLogging"));
}

/* Says why replicas are held up, whenever that changes. */
struct teller {
    struct remote *remote;
    const json_t *endpoint;
    char told[512];
};

static void tell_why_waiting(void *context)
{
    struct teller *t = context;
    struct err passing;
    json_t *deployments = endpoint_client_deployments(t->remote, t->endpoint, &passing);
    json_t *deployment, *replica;
    const char *why = "";
    size_t i, j;
    json_array_foreach(deployments, i, deployment)
        json_array_foreach(json_object_get(deployment, "replicas"), j, replica)
            if (strcmp(json_get_string(replica, "state"), "WAITING") == 0)
                why = json_get_string(replica, "detail");
    if (*why && strncmp(why, t->told, sizeof t->told - 1) != 0) {
        snprintf(t->told, sizeof t->told, "%s", why);
        log_info("A replica is waiting: %s", why);
    }
    json_decref(deployments);
}

static json_t *ask_and_wait(const struct endpoint_call *c, const char *api, const char *verb,
                            json_t *body, struct err *err)
{
    struct teller teller = {c->remote, c->endpoint};
    json_t *operation = remote_ask(c->remote, "POST", body, err, "%s/%s:%s", api,
                                   json_get_string(c->endpoint, "name"), verb);
    return resource_client_wait(c->remote, operation,
                                &(struct operation_watch){tell_why_waiting, &teller}, err);
}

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
    json_t *wanted = new_deployed_model(o, json_object_get(old, "deployedModel"));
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
    json_t *response = ask_and_wait(c, "/trainyard/v1", "deployModel", body, err);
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

static bool deploy(const struct endpoint_call *given, struct err *err)
{
    struct endpoint_call c = *given;
    json_t *options = json_object(), *model = NULL, *endpoint = NULL, *deployments = NULL;
    bool ok =
        add_options(c.options, options, err) &&
        (model = model_client_get(c.remote, c.operands->items[0], err)) &&
        (c.endpoint = endpoint = find_or_create(&c, model, err)) &&
        (c.deployments = deployments = endpoint_client_deployments(c.remote, endpoint, err)) &&
        deploy_to(&c, model, json_incref(options), err);
    json_decref(deployments);
    json_decref(endpoint);
    json_decref(model);
    json_decref(options);
    return ok;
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
    json_t *wanted = new_deployed_model(c->options, json_object_get(d, "deployedModel"));
    json_object_set(wanted, "id", json_object_get(d, "id"));
    json_t *body = json_pack("{so ss}", "deployedModel", wanted, "updateMask",
                             "dedicatedResources,serviceAccount");
    json_t *response = ask_and_wait(c, "/v1beta1", "mutateDeployedModel", body, err);
    json_decref(response);
    return response != NULL;
}

static bool scale(const struct endpoint_call *c, struct err *err)
{
    const json_t *d = deployments_pick(c->deployments, endpoint_call_operand(c, 1), err);
    const char *id = json_get_string(d, "id");
    json_t *options = json_object(), *deployments = NULL;
    bool ok = d && add_options(c->options, options, err);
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

static enum exit_status run_deploy(int argc, char **argv)
{
    return endpoint_verb_run(&endpoints_deploy_verb, deploy, argc, argv);
}

static enum exit_status run_scale(int argc, char **argv)
{
    return endpoint_verb_run_on_one(&endpoints_scale_verb, scale, argc, argv);
}

static bool parse_option(void *field, const char *text, struct err *err)
{
    json_t *pair = NULL, **settings = field;
    bool ok = flag_parse_pair(&pair, text, err);
    void *only = json_object_iter(pair);
    *settings = *settings ? *settings : json_object();
    if (ok) {
        const char *value = json_string_value(json_object_iter_value(only));
        json_t *number = json_loads(value, JSON_DECODE_ANY, NULL);
        json_object_set_new(*settings, json_object_iter_key(only),
                            !*value  ? json_null()
                            : number ? number
                                     : json_string(value));
    }
    json_decref(pair);
    return ok;
}

static const struct flag deploy_flags[] = {
    {"endpoint", "NAME", "By default it is named after the model.", FLAG_TEXT,
     ENDPOINT_OPTION(endpoint)},
    {"traffic", "PERCENT", "Take only this share, and keep the other models deployed.", FLAG_SIZE,
     ENDPOINT_OPTION(traffic_percent), 0, 100},
    {0},
};

static const struct flag replica_flags[] = {
    {"min-replicas", "N", "1 at first. With 0, an idle model has none.", FLAG_SIZE,
     ENDPOINT_OPTION(min_replicas), 0, DEPLOYMENT_MAX_REPLICAS},
    {"max-replicas", "N", "1 at first.", FLAG_SIZE, ENDPOINT_OPTION(max_replicas), 1,
     DEPLOYMENT_MAX_REPLICAS},
    {"cpu-target", "PERCENT", "The use of CPU at which to add replicas. 60 at first.", FLAG_SIZE,
     ENDPOINT_OPTION(cpu_percent), 1, 100},
    {"machine-type", "NAME",
     "Sets the limits on CPU and memory. " SERVING_MACHINE_TYPE " at first.", FLAG_TEXT,
     ENDPOINT_OPTION(machine_type)},
    {"service-account", "EMAIL", "Whom a container acts as; otherwise you.", FLAG_TEXT,
     ENDPOINT_OPTION(service_account)},
    {"warm-up", "INSTANCES", "A replica must answer the first 8 of these before it gets traffic.",
     FLAG_TEXT, ENDPOINT_OPTION(warm_up)},
    {"option", "NAME=N", "Such as idle_seconds=60; NAME= is the default. May be repeated.",
     FLAG_CUSTOM, ENDPOINT_OPTION(settings), .parse = parse_option},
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
