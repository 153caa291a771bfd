#include "cli/replica_flags.h"

#include "cli/instance_file.h"
#include "platform/control/serving/deployed_model.h"
#include "platform/control/serving/serving_options.h"

#define WARM_UP_INSTANCES 8

struct warming {
    json_t *bodies;
    struct buf parameters;
};

static bool add_warm_up(void *context, struct slice instance, struct err *err)
{
    struct warming *w = context;
    if (json_array_size(w->bodies) == WARM_UP_INSTANCES)
        return true;
    struct buf text = BUF_WITH_LIMIT(WARM_UP_MAX_BYTES);
    buf_printf(&text, "{\"instances\":[%.*s]%s%s}", (int)instance.size, instance.data,
               w->parameters.size ? ",\"parameters\":" : "", buf_string(&w->parameters));
    json_error_t problem;
    bool ok =
        buf_check(&text, "a request", err) &&
        (json_array_append_new(w->bodies, json_loadb(text.data, text.size, 0, &problem)) == 0 ||
         err_set(err, ERR_INVALID_ARGUMENT, "%s", problem.text));
    buf_fini(&text);
    return ok;
}

static bool read_warm_up(const char *name, bool is_built_in, json_t *options, struct err *err)
{
    struct warming w = {json_array(), BUF_WITH_LIMIT(WARM_UP_MAX_BYTES)};
    json_object_set_new(options, "warm_up", w.bodies);
    struct instance_reading reading = {.as_objects = is_built_in,
                                       .parameters = &w.parameters,
                                       .visit = add_warm_up,
                                       .context = &w};
    bool ok =
        instance_file_read(name, &reading, err) && buf_check(&w.parameters, "the parameters", err);
    buf_fini(&w.parameters);
    return ok || err_wrap(err, "--warm-up");
}

bool replica_flags_options(const struct endpoint_options *o, bool is_built_in, json_t *options,
                           struct err *err)
{
    json_object_update(options, o->settings);
    if (o->warm_up && !read_warm_up(o->warm_up, is_built_in, options, err))
        return false;
    struct serving_options checked;
    return serving_options_read(options, &checked, err) || err_wrap(err, "--option");
}

json_t *replica_flags_model(const struct endpoint_options *o, json_t *like)
{
    struct deployment d = {.deployed_model = like};
    deployed_model_read(&d);
    size_t least = like ? d.min_replicas : 1, most = like ? d.max_replicas : 1;
    least = o->min_replicas != NOT_GIVEN ? o->min_replicas : MIN(least, o->max_replicas);
    most = o->max_replicas != NOT_GIVEN ? o->max_replicas : MAX(most, least);
    json_t *resources = json_pack("{sI sI}", "minReplicaCount", (json_int_t)least,
                                  "maxReplicaCount", (json_int_t)most);
    if (o->machine_type || o->accelerators.name) {
        json_t *machine = machine_spec_new(o->machine_type, o->accelerators);
        json_object_update_missing(machine, d.machine_spec);
        json_object_set_new(resources, "machineSpec", machine);
    }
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

const struct flag replica_flags[] = {
    {"min-replicas", "N", "1 at first. With 0, an idle model has none.", FLAG_SIZE,
     ENDPOINT_OPTION(min_replicas), 0, DEPLOYMENT_MAX_REPLICAS},
    {"max-replicas", "N", "1 at first.", FLAG_SIZE, ENDPOINT_OPTION(max_replicas), 1,
     DEPLOYMENT_MAX_REPLICAS},
    {"cpu-target", "PERCENT", "The use of CPU at which to add replicas. 60 at first.", FLAG_SIZE,
     ENDPOINT_OPTION(cpu_percent), 1, 100},
    {"machine-type", "NAME",
     "Sets the limits on CPU and memory. " SERVING_MACHINE_TYPE " at first.", FLAG_TEXT,
     ENDPOINT_OPTION(machine_type)},
    ACCELERATOR_FLAG(ENDPOINT_OPTION(accelerators)),
    {"service-account", "EMAIL", "Whom a container acts as; otherwise you.", FLAG_TEXT,
     ENDPOINT_OPTION(service_account)},
    {"warm-up", "INSTANCES", "A replica must answer the first 8 of these before it gets traffic.",
     FLAG_TEXT, ENDPOINT_OPTION(warm_up)},
    {"option", "NAME=N", "Such as idle_seconds=60; NAME= is the default. May be repeated.",
     FLAG_CUSTOM, ENDPOINT_OPTION(settings), .parse = parse_option},
    {0},
};
