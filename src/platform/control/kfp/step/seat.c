#include "platform/control/kfp/step/seat.h"

#include "base/text.h"
#include "platform/control/kfp/step/machine.h"
#include "platform/control/metadata/nodes.h"
#include "platform/control/pool/record.h"
#include "platform/control/pool/shapes.h"
#include "platform/db/resources.h"

const char *seat_pool_name(const json_t *run)
{
    json_t *runtime = json_object_get(json_object_get(run, "runtimeConfig"), "defaultRuntime");
    return json_get_string(json_object_get(runtime, "persistentResourceRuntimeDetail"),
                           "persistentResourceName");
}

/* A new copy, or NULL. */
static json_t *find_pool(struct txn *t, const char *neighbour, const char *id)
{
    struct err absent;
    struct path name =
        path_format("%s/" POOL_COLLECTION "/%.128s", step_location(neighbour).text, id);
    return resource_get(t, name.text, &absent);
}

bool seat_check_run(struct txn *t, const char *location, const json_t *run, struct err *err)
{
    const char *name = seat_pool_name(run);
    if (!*name)
        return true;
    json_t *pool = find_pool(t, location, path_name(name));
    bool ok = pool && strcmp(json_get_string(pool, "name"), node_stored_name(t, name).text) == 0;
    json_decref(pool);
    return ok || err_set(err, ERR_INVALID_ARGUMENT,
                         "runtimeConfig.defaultRuntime: persistentResourceName must name one in "
                         "the run's own project and region, and \"%s\" does not",
                         text_shown(slice_of(name)).text);
}

/* A step that asks for no size is content with any. */
static bool suits(struct shape shape, struct machine_size size, const json_t *wanted)
{
    const char *type = json_get_string(wanted, "machineType");
    const char *kind = json_get_string(wanted, "acceleratorType");
    struct machine_size least = {0};
    if (strcmp(type, STEP_USUAL_MACHINE_TYPE) != 0)
        machine_type_parse(type, &least);
    return size.millicpus >= least.millicpus && size.memory_bytes >= least.memory_bytes &&
           shape.accelerator_count >= (int64_t)json_get_count(wanted, "acceleratorCount") &&
           (!*kind || (shape.accelerator && strcmp(kind, shape.accelerator) == 0));
}

static const json_t *choose_machine(const json_t *pool, const json_t *wanted)
{
    struct shape best = {0};
    int64_t best_millicpus = 0;
    for (size_t i = 0; i < shape_count(pool); i++) {
        struct shape shape = shape_at(pool, i);
        struct machine_size size = {0};
        machine_type_parse(shape.machine_type, &size);
        bool is_smaller = shape.accelerator_count != best.accelerator_count
                              ? shape.accelerator_count < best.accelerator_count
                              : size.millicpus < best_millicpus;
        if (suits(shape, size, wanted) && (!best.machine_spec || is_smaller)) {
            best = shape;
            best_millicpus = size.millicpus;
        }
    }
    return best.machine_spec;
}

void seat_step(struct txn *t, const struct step *step, json_t *job)
{
    const char *id = json_get_string(step->facts, "pipeline_persistent_resource_id");
    if (!*id)
        return;
    json_t *spec = json_object_get(job, "jobSpec"), *pool = find_pool(t, step->run, id);
    json_t *workers = json_array_get(json_object_get(spec, "workerPoolSpecs"), 0);
    const json_t *machine = choose_machine(pool, json_object_get(workers, "machineSpec"));
    if (machine)
        json_object_set_new(workers, "machineSpec", json_deep_copy(machine));
    json_object_set_new(spec, "persistentResourceId", json_string(id));
    json_decref(pool);
}
