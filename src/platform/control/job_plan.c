#include "platform/control/job_plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "platform/bucket/activity.h"
#include "platform/control/expansion.h"
#include "platform/db/resources.h"
#include "platform/executor/late.h"
#include "runner/metric_file.h"

#define SOURCE_VARIABLE "TRAINYARD_SOURCE"

enum { POOL_PRIMARY, POOL_WORKERS, POOL_SERVERS, POOL_EVALUATORS };

#define LOG_FOLDER "logs"

static const char *const pool_names[] = {"workerpool0", "workerpool1", "workerpool2",
                                         "workerpool3"};
static const char *const tensorflow_roles[] = {"chief", "worker", "ps", "evaluator"};

static const struct {
    const char *variable, *name;
    bool holds_checkpoints;
} output_folders[] = {
    {"AIP_MODEL_DIR", "model", true},
    {"AIP_CHECKPOINT_DIR", "checkpoints", true},
    {"AIP_TENSORBOARD_LOG_DIR", LOG_FOLDER},
};

/* Where a replica stands in its gang. */
struct seat {
    int counts[JOB_MAX_POOLS], total;
    int position, index; /* in the gang, and in its pool */
    size_t pool;
    struct gang_ports ports;
    const char *trial; /* its id, if the gang runs a trial of a tuning job; or NULL */
};

struct worker_pool job_pool(const json_t *spec, size_t number)
{
    const json_t *given = json_array_get(json_object_get(spec, "workerPoolSpecs"), number);
    struct worker_pool pool = {
        .number = number,
        .replica_count = strtoll(json_get_string(given, "replicaCount"), NULL, 10),
        .machine_spec = json_object_get(given, "machineSpec"),
        .container = json_object_get(given, "containerSpec"),
        .package = json_object_get(given, "pythonPackageSpec"),
    };
    pool.task = pool.container ? pool.container : pool.package;
    if (number == POOL_PRIMARY && pool.replica_count == 0)
        pool.replica_count = 1;
    return pool;
}

struct machine job_pool_machine(const struct policy *policy, struct worker_pool pool)
{
    return machine_of(policy, pool.machine_spec, DEFAULT_MACHINE_TYPE);
}

static const char *trial_of(const json_t *spec)
{
    const json_t *env = json_object_get(job_pool(spec, POOL_PRIMARY).task, "env");
    for (size_t i = 0; i < json_array_size(env); i++)
        if (strcmp(json_get_string(json_array_get(env, i), "name"), TRIAL_ID_VARIABLE) == 0)
            return json_get_string(json_array_get(env, i), "value");
    return NULL;
}

static struct seat find_seat(const json_t *spec, size_t position, int first_port)
{
    struct seat seat = {.position = (int)position, .ports.first_port = first_port};
    for (size_t pool = 0; pool < JOB_MAX_POOLS; pool++) {
        seat.counts[pool] = (int)job_pool(spec, pool).replica_count;
        if (seat.position >= seat.total) {
            seat.pool = pool;
            seat.index = seat.position - seat.total;
        }
        seat.total += seat.counts[pool];
    }
    seat.ports.replica_count = (size_t)seat.total;
    return seat;
}

static void remark_on_pool(const struct policy *policy, struct worker_pool pool,
                           struct roster *roster)
{
    if (pool.replica_count == 0 && pool.task)
        roster_remark(roster, SEVERITY_WARNING, "Pool %zu has no replicaCount, so it is skipped.",
                      pool.number);
    struct machine machine = job_pool_machine(policy, pool);
    if (pool.replica_count)
        machine_remark(&machine, path_format("pool %zu", pool.number).text, roster);
}

void job_plan_outline(const struct policy *policy, const json_t *spec, struct roster *roster)
{
    roster->count = (size_t)find_seat(spec, 0, 0).total;
    roster->replicas = arena_alloc(&roster->arena, roster->count * sizeof *roster->replicas);
    roster->made = json_array();
    for (size_t i = 0; i < roster->count; i++) {
        struct seat seat = find_seat(spec, i, 0);
        struct worker_pool pool = job_pool(spec, seat.pool);
        char name[32];
        snprintf(name, sizeof name, "%s-%d", pool_names[seat.pool], seat.index);
        roster->replicas[i] = (struct replica_plan){
            .name = arena_copy(&roster->arena, slice_of(name)).data,
            .image = json_get_string(pool.task, pool.package ? "executorImageUri" : "imageUri"),
            .python_module = json_string_value(json_object_get(pool.package, "pythonModule")),
            .package_uris = json_object_get(pool.package, "packageUris"),
        };
        struct machine machine = job_pool_machine(policy, pool);
        machine_equip(&machine, &roster->replicas[i]);
    }
    for (size_t pool = 0; pool < JOB_MAX_POOLS; pool++)
        remark_on_pool(policy, job_pool(spec, pool), roster);
}

const char *job_output_uri(const json_t *spec)
{
    return json_get_string(json_object_get(spec, "baseOutputDirectory"), "outputUriPrefix");
}

static struct path output_folder(const json_t *spec, const char *name)
{
    struct slice base = slice_of(job_output_uri(spec));
    slice_take_suffix(&base, SLICE("/"));
    return path_format("%.*s/%s/", (int)base.size, base.data, name);
}

struct path job_log_uri(const json_t *spec)
{
    return output_folder(spec, LOG_FOLDER);
}

bool job_plan_make_folders(struct buckets *buckets, const struct project *project,
                           const json_t *spec, struct err *err)
{
    for (size_t i = 0; *job_output_uri(spec) && i < COUNT_OF(output_folders); i++) {
        struct path uri = output_folder(spec, output_folders[i].name);
        if (!buckets_make_folder(buckets, project, uri.text, err))
            return err_wrap(err, "cannot make %s", uri.text);
    }
    return true;
}

bool job_has_saved_since(const struct yard *yard, struct txn *t, const struct workload *w,
                         int64_t time_us)
{
    struct err ignored;
    json_t *job = resource_get(t, w->owner, &ignored);
    const json_t *spec = json_object_get(job, "jobSpec");
    bool has = false;
    for (size_t i = 0; *job_output_uri(spec) && !has && i < COUNT_OF(output_folders); i++)
        has = output_folders[i].holds_checkpoints &&
              activity_since(yard->site.buckets, &w->project,
                             output_folder(spec, output_folders[i].name).text, time_us);
    json_decref(job);
    return has;
}

static void set_text(json_t *variables, const char *name, struct slice text)
{
    if (text.size)
        json_object_set_new(variables, name, json_of_slice(text));
}

static void set_number(json_t *variables, const char *name, int number)
{
    json_object_set_new(variables, name, json_sprintf("%d", number));
}

/* `name` is projects/NUMBER/locations/REGION/COLLECTION/ID. */
static void add_job_variables(json_t *variables, const char *name, const json_t *spec)
{
    static const char *const parts[] = {"CLOUD_ML_PROJECT_ID", "CLOUD_ML_REGION",
                                        "CLOUD_ML_JOB_ID"};
    struct slice rest = slice_of(name);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        slice_take_until(&rest, '/');
        set_text(variables, parts[i], slice_take_until(&rest, '/'));
    }
    for (size_t i = 0; *job_output_uri(spec) && i < COUNT_OF(output_folders); i++)
        set_text(variables, output_folders[i].variable,
                 slice_of(output_folder(spec, output_folders[i].name).text));
    set_text(variables, "AIP_EXPERIMENT_NAME", json_slice(json_object_get(spec, "experiment")));
    set_text(variables, "AIP_EXPERIMENT_RUN_NAME",
             json_slice(json_object_get(spec, "experimentRun")));
}

/* The first `listed` pools make up the cluster, under those names. */
static void set_cluster(json_t *variables, const char *name, const struct seat *seat,
                        const char *const *roles, size_t listed)
{
    json_t *cluster = json_object();
    size_t slot = 0;
    for (size_t pool = 0; pool < listed; pool++) {
        if (seat->counts[pool])
            json_object_set_new(cluster, roles[pool], json_array());
        for (int i = 0; i < seat->counts[pool]; i++)
            json_array_append_new(json_object_get(cluster, roles[pool]),
                                  json_string(late_address(seat->ports, slot++).text));
    }
    json_t *whole =
        json_pack("{so ss s{ss si ss*}}", "cluster", cluster, "environment", "cloud", "task",
                  "type", roles[seat->pool], "index", seat->index, "trial", seat->trial);
    char *text = json_dumps(whole, JSON_COMPACT);
    json_object_set_new(variables, name, json_string(text));
    free(text);
    json_decref(whole);
}

/* TensorFlow's cluster has no evaluators, and PyTorch's world only the primary and the workers. */
static void add_cluster_variables(json_t *variables, const struct seat *seat)
{
    set_cluster(variables, "CLUSTER_SPEC", seat, pool_names, JOB_MAX_POOLS);
    set_cluster(variables, "TF_CONFIG", seat, tensorflow_roles, POOL_EVALUATORS);
    set_text(variables, "MASTER_ADDR", slice_of(late_host(seat->ports, 0).text));
    set_text(variables, "MASTER_PORT", slice_of(late_port(seat->ports, (size_t)seat->total).text));
    set_number(variables, "WORLD_SIZE", seat->counts[POOL_PRIMARY] + seat->counts[POOL_WORKERS]);
    if (seat->pool <= POOL_WORKERS)
        set_number(variables, "RANK", seat->position);
}

bool job_plan_complete_one(const char *name, const json_t *spec, const struct placement *placement,
                           struct roster *roster, size_t position, struct err *err)
{
    struct seat seat = find_seat(spec, position, placement->first_port);
    seat.trial = trial_of(spec);
    json_t *variables = json_object();
    json_array_append_new(roster->made, variables);
    json_object_update(variables, placement->client_variables);
    add_job_variables(variables, name, spec);
    add_cluster_variables(variables, &seat);
    set_number(variables, "TRAINYARD_ATTEMPT", placement->attempt);

    struct replica_plan *replica = &roster->replicas[position];
    if (!expansion_fill(job_pool(spec, seat.pool).task, variables, roster, replica, err))
        return false;
    replica->source_uri = json_string_value(json_object_get(variables, SOURCE_VARIABLE));
    return true;
}

bool job_plan_complete(const char *name, const json_t *spec, const struct placement *placement,
                       struct roster *roster, struct err *err)
{
    for (size_t i = 0; i < roster->count; i++)
        if (!job_plan_complete_one(name, spec, placement, roster, i, err))
            return false;
    return true;
}
