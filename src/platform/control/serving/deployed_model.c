#include "platform/control/serving/deployed_model.h"

#include <stdio.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/machine_spec.h"
#include "platform/control/serving/serving_options.h"

#define ACCELERATOR_METRIC "aiplatform.googleapis.com/prediction/online/accelerator/duty_cycle"
#define REQUEST_METRIC "aiplatform.googleapis.com/prediction/online/request_count"
#define DEFAULT_CPU_PERCENT 60
#define DEFAULT_IDLE_SECONDS 300
#define LONGEST_PERIOD_SECONDS (7 * 86400)
#define MACHINE_TYPE_MAX_BYTES 63

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static json_t *resources_of(const json_t *deployed_model)
{
    json_t *automatic = json_object_get(deployed_model, "automaticResources");
    return automatic ? automatic : json_object_get(deployed_model, "dedicatedResources");
}

static json_int_t get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool complete_counts(json_t *resources, json_int_t usual_most, struct err *err)
{
    json_int_t least = get_integer(resources, "minReplicaCount");
    json_int_t most = get_integer(resources, "maxReplicaCount");
    json_int_t required = get_integer(resources, "requiredReplicaCount");
    json_int_t initial = get_integer(resources, "initialReplicaCount");
    most = most ? most : MAX(least, usual_most);
    if (least < 0 || least > DEPLOYMENT_MAX_REPLICAS)
        return invalid(err, "minReplicaCount must be from 0 to %d", DEPLOYMENT_MAX_REPLICAS);
    if (most < MAX(least, 1) || most > DEPLOYMENT_MAX_REPLICAS)
        return invalid(err, "maxReplicaCount is %lld, and must be from %lld to %d", most,
                       MAX(least, 1), DEPLOYMENT_MAX_REPLICAS);
    if (required < 0 || required > MAX(least, 1))
        return invalid(err, "requiredReplicaCount may not be more than minReplicaCount");
    if (initial < 0 || initial > most)
        return invalid(err, "initialReplicaCount must be from 1 to maxReplicaCount, which is %lld",
                       most);
    json_object_set_new(resources, "maxReplicaCount", json_integer(most));
    return true;
}

static bool complete_machine(const struct yard *yard, json_t *resources, struct err *err)
{
    if (!json_object_get(resources, "machineSpec"))
        json_object_set_new(resources, "machineSpec", json_object());
    json_t *machine = json_object_get(resources, "machineSpec");
    const char *type = json_get_string(machine, "machineType");
    if (strlen(type) > MACHINE_TYPE_MAX_BYTES)
        return invalid(err, "machineSpec.machineType may have at most %d bytes",
                       MACHINE_TYPE_MAX_BYTES);
    if (!machine_check(&yard->policy, machine, err))
        return false;
    if (!*type)
        json_object_set_new(machine, "machineType", json_string(SERVING_MACHINE_TYPE));
    return true;
}

static bool check_metrics(const json_t *specs, struct err *err)
{
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *spec = json_array_get(specs, i);
        const char *name = json_get_string(spec, "metricName");
        bool is_percent = strcmp(name, CPU_METRIC) == 0 || strcmp(name, ACCELERATOR_METRIC) == 0;
        json_int_t target = get_integer(spec, "target");
        if (!is_percent && strcmp(name, REQUEST_METRIC) != 0)
            return err_set(err, ERR_UNIMPLEMENTED,
                           "autoscalingMetricSpecs[%zu]: \"%s\" is not supported; replicas follow "
                           "" CPU_METRIC ", " REQUEST_METRIC " and the length of the queue",
                           i, text_shown(slice_of(name)).text);
        if (!is_percent && target < 1)
            return invalid(err,
                           "autoscalingMetricSpecs[%zu].target must be the requests a minute for "
                           "each replica, from 1",
                           i);
        if (is_percent && (target < 0 || target > 100))
            return invalid(err, "autoscalingMetricSpecs[%zu].target must be from 1 to 100", i);
        for (size_t j = 0; j < i; j++)
            if (strcmp(name, json_get_string(json_array_get(specs, j), "metricName")) == 0)
                return invalid(err, "autoscalingMetricSpecs has %s twice", name);
    }
    return true;
}

/* 0 if it is absent, and -1 if it is negative. */
static double period_of(const json_t *resources, const char *name)
{
    const json_t *period = json_object_get(json_object_get(resources, "scaleToZeroSpec"), name);
    double seconds = 0;
    return !period || duration_parse(json_slice(period), &seconds) ? seconds : -1;
}

static bool check_period(const json_t *resources, const char *name, struct err *err)
{
    double seconds = period_of(resources, name);
    return (seconds >= 0 && seconds <= LONGEST_PERIOD_SECONDS) ||
           invalid(err, "scaleToZeroSpec.%s must be from 0 to 7 days", name);
}

bool deployed_model_complete(const struct yard *yard, json_t *deployed_model, struct err *err)
{
    json_t *automatic = json_object_get(deployed_model, "automaticResources");
    json_int_t cpus = CLAMP(yard->policy.machine.millicpus / 1000, 1, DEPLOYMENT_MAX_REPLICAS);
    if (automatic)
        return complete_counts(automatic, cpus, err) ||
               err_wrap(err, "deployedModel.automaticResources");

    if (!resources_of(deployed_model))
        json_object_set_new(deployed_model, "dedicatedResources",
                            json_pack("{si}", "minReplicaCount", 1));
    json_t *dedicated = resources_of(deployed_model);
    return (complete_counts(dedicated, 1, err) && complete_machine(yard, dedicated, err) &&
            check_metrics(json_object_get(dedicated, "autoscalingMetricSpecs"), err) &&
            check_period(dedicated, "idleScaledownPeriod", err) &&
            check_period(dedicated, "minScaleupPeriod", err)) ||
           err_wrap(err, "deployedModel.dedicatedResources");
}

bool deployed_model_find_version(const struct yard *yard, struct txn *t,
                                 const struct project *project, const char *model,
                                 struct model_version *version, struct err *err)
{
    *version = (struct model_version){0};
    struct slice rest = slice_of(model);
    if (!slice_take_prefix(&rest, SLICE("projects/")) || !strstr(model, "/models/") ||
        rest.size > sizeof version->name)
        return invalid(err,
                       "the model \"%s\" is not like "
                       "projects/PROJECT/locations/REGION/models/MODEL@VERSION",
                       text_shown(slice_of(model)).text);
    struct project owner;
    if (!project_find(t, slice_take_until(&rest, '/'), &owner) || owner.number != project->number)
        return invalid(err, "the model \"%s\" is not in the project %s",
                       text_shown(slice_of(model)).text, project->id);
    struct path name = path_format("projects/%lld/%s", (long long)owner.number, rest.data);
    return registry_find(yard->site.registry, t, name.text, version, err);
}

static unsigned target_of(const json_t *resources, const char *metric, unsigned otherwise)
{
    const json_t *specs = json_object_get(resources, "autoscalingMetricSpecs");
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *spec = json_array_get(specs, i);
        if (strcmp(json_get_string(spec, "metricName"), metric) == 0 && get_integer(spec, "target"))
            return (unsigned)get_integer(spec, "target");
    }
    return otherwise;
}

static double idle_seconds_of(const json_t *resources, const json_t *options_object)
{
    struct serving_options options;
    struct err never;
    if (serving_options_read(options_object, &options, &never) && options.idle_seconds)
        return options.idle_seconds;
    double period = period_of(resources, "idleScaledownPeriod");
    return period > 0 ? period : DEFAULT_IDLE_SECONDS;
}

void deployed_model_read(struct deployment *d)
{
    const json_t *resources = resources_of(d->deployed_model);
    d->machine_spec = json_object_get(resources, "machineSpec");
    const char *type = json_get_string(d->machine_spec, "machineType");
    snprintf(d->machine_type, sizeof d->machine_type, "%s", *type ? type : SERVING_MACHINE_TYPE);
    d->min_replicas = (unsigned)get_integer(resources, "minReplicaCount");
    d->max_replicas = (unsigned)get_integer(resources, "maxReplicaCount");
    unsigned required = (unsigned)get_integer(resources, "requiredReplicaCount");
    d->required_replicas = required ? MIN(required, d->min_replicas) : d->min_replicas;
    d->initial_replicas = (unsigned)MAX(get_integer(resources, "initialReplicaCount"), 1);
    d->cpu_percent = target_of(resources, CPU_METRIC, DEFAULT_CPU_PERCENT);
    d->requests_a_minute = target_of(resources, REQUEST_METRIC, 0);
    d->idle_seconds = idle_seconds_of(resources, d->options);
    d->awake_seconds = period_of(resources, "minScaleupPeriod");
}
