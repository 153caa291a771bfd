#include "platform/control/policy.h"

#include <math.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/text.h"

#define DEFAULT_JOBS_AT_ONCE 4
#define DEFAULT_REPLICAS_AT_ONCE 32
#define USUAL_SERVING_TYPE "n1-standard-2"
#define MOST_CPUS 65536
#define MOST_GIB 1048576
#define MOST_ACCELERATORS 1024

static const struct field settings[] = {
    {"machine_types", FIELD_MAP, offsetof(struct policy, machine_types)},
    {"ignore_accelerators", FIELD_SWITCH, offsetof(struct policy, ignore_accelerators)},
    {"scale_down", FIELD_SWITCH, offsetof(struct policy, scale_down)},
    {"overcommit", FIELD_COUNT, offsetof(struct policy, overcommit)},
    {"serving_budget", FIELD_MAP, offsetof(struct policy, serving_size)},
    {"max_running", FIELD_COUNT, offsetof(struct policy, max_running)},
    {"max_restarts", FIELD_COUNT, offsetof(struct policy, max_restarts)},
    {"max_same_failures", FIELD_COUNT, offsetof(struct policy, max_same_failures)},
    {"stall_seconds", FIELD_COUNT, offsetof(struct policy, stall_seconds)},
    {"stop_grace_seconds", FIELD_COUNT, offsetof(struct policy, stop_grace_seconds)},
    {"linger_seconds", FIELD_COUNT, offsetof(struct policy, linger_seconds)},
    {"patience_seconds", FIELD_COUNT, offsetof(struct policy, patience_seconds)},
    {"pool_data_percent", FIELD_COUNT, offsetof(struct policy, pool_data_percent)},
    {"shares", FIELD_MAP, offsetof(struct policy, shares)},
    {0},
};

static bool read_size(const json_t *entry, struct machine_size *size)
{
    double cpus = json_get_number(entry, "cpus"), gib = json_get_number(entry, "memory_gib");
    if (cpus < 0.01 || cpus > MOST_CPUS || gib < 0.01 || gib > MOST_GIB)
        return false;
    *size = (struct machine_size){llround(cpus * 1000), (int64_t)(gib * (double)GIB)};
    return true;
}

static struct accelerators accelerators_of(const json_t *entry)
{
    const char *name = json_string_value(json_object_get(entry, "accelerator"));
    const json_t *count = json_object_get(entry, "accelerator_count");
    return (struct accelerators){name, count ? json_integer_value(count) : name != NULL};
}

static bool is_machine_type(const json_t *entry)
{
    struct machine_size size;
    struct accelerators gpus = accelerators_of(entry);
    size_t members = gpus.name ? 3 + (json_object_get(entry, "accelerator_count") != NULL) : 2;
    return read_size(entry, &size) && json_object_size(entry) == members &&
           (!gpus.name || (gpus.count >= 1 && gpus.count <= MOST_ACCELERATORS));
}

static bool check_machine_types(json_t *types, struct err *err)
{
    const char *name;
    json_t *entry;
    json_object_foreach(types, name, entry) {
        const char *accelerator = accelerators_of(entry).name;
        if (!is_machine_type(entry))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "the machine type \"%s\" must be like {cpus: 8, memory_gib: 32}, "
                           "perhaps with {accelerator: NVIDIA_L4, accelerator_count: 2}",
                           text_shown(slice_of(name)).text);
        if (accelerator && !accelerator_check_name(accelerator, err))
            return err_wrap(err, "the machine type \"%s\"", text_shown(slice_of(name)).text);
    }
    return true;
}

static bool check_shares(json_t *shares, struct err *err)
{
    const char *project;
    json_t *weight;
    json_object_foreach(shares, project, weight)
        if (json_number_value(weight) < 0.001 || json_number_value(weight) > 1000)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "shares: the weight of \"%s\" must be a number from 0.001 to 1000",
                           text_shown(slice_of(project)).text);
    return true;
}

static bool check_range(const char *name, uint64_t value, unsigned least, unsigned most,
                        struct err *err)
{
    return (value >= least && value <= most) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be from %u to %u", name, least, most);
}

/* Most jobs name the default machine type, and use little of it. On a laptop each would take the
 * whole machine, so unless the site says otherwise there is always room for a few. */
static int64_t budget_of(const struct policy *p, int64_t machine, int64_t usual)
{
    return p->overcommit ? machine * (int64_t)p->overcommit
                         : MAX(machine, DEFAULT_JOBS_AT_ONCE * MIN(machine, usual));
}

/* A replica spends most of its life waiting, so far more of them share a machine than jobs do. */
static bool read_serving_budget(struct policy *p, struct err *err)
{
    if (p->serving_size)
        return (json_object_size(p->serving_size) == 2 &&
                read_size(p->serving_size, &p->serving_budget)) ||
               err_set(err, ERR_INVALID_ARGUMENT,
                       "\"serving_budget\" must be like {cpus: 8, memory_gib: 32}");
    struct machine_size usual, machine = p->machine;
    policy_find_size(p, USUAL_SERVING_TYPE, &usual);
    usual = policy_charge(p, usual);
    p->serving_budget = (struct machine_size){
        MAX(machine.millicpus, DEFAULT_REPLICAS_AT_ONCE * usual.millicpus),
        MAX(machine.memory_bytes, DEFAULT_REPLICAS_AT_ONCE * usual.memory_bytes)};
    return true;
}

static void take_stock(struct policy *p, const struct capacity *capacity)
{
    for (int kind = 0; kind < ACCELERATOR_KINDS; kind++) {
        if (!capacity->accelerators[kind] || p->accelerator_kinds == MAX_ACCELERATOR_KINDS)
            continue;
        struct accelerator_stock *stock = &p->accelerators[p->accelerator_kinds++];
        snprintf(stock->name, sizeof stock->name, "%s", accelerator_names[kind]);
        stock->count = capacity->accelerators[kind];
    }
}

bool policy_read(struct policy *p, const json_t *section, struct capacity capacity, struct err *err)
{
    *p = (struct policy){
        .machine = {(int64_t)(capacity.cpus * 1000), (int64_t)capacity.memory_bytes},
        .is_sandboxed = capacity.is_sandboxed,
        .scale_down = true,
        .can_isolate = capacity.can_isolate,
        .is_cluster = capacity.is_cluster,
        .max_running = 256,
        .max_restarts = 3,
        .max_same_failures = 3,
        .stall_seconds = 1800,
        .pool_data_percent = capacity.is_cluster ? 0 : 25, /* of the server's memory */
        .stop_grace_seconds = 30,
        .linger_seconds = 10,
        .patience_seconds = 3600,
    };
    take_stock(p, &capacity);
    if (!quota_read_defaults(NULL, &p->quota, err) || !fields_read(section, settings, p, err) ||
        !check_machine_types(p->machine_types, err) ||
        !check_range("overcommit", p->overcommit, json_object_get(section, "overcommit") != NULL,
                     1000, err) ||
        !check_range("max_running", p->max_running, 1, 10000, err) ||
        !check_range("pool_data_percent", p->pool_data_percent, 0, 90, err) ||
        !check_range("max_restarts", p->max_restarts, 0, 1000, err) ||
        !check_range("max_same_failures", p->max_same_failures, p->max_same_failures ? 2 : 0, 1000,
                     err) ||
        !check_range("stall_seconds", p->stall_seconds, 0, 365 * 86400, err) ||
        !check_range("stop_grace_seconds", p->stop_grace_seconds, 0, 3600, err) ||
        !check_range("linger_seconds", p->linger_seconds, 0, 86400, err) ||
        !check_range("patience_seconds", p->patience_seconds, 1, 365 * 86400, err) ||
        !check_shares(p->shares, err) || !read_serving_budget(p, err))
        return err_wrap(err, "jobs");
    struct machine_size usual;
    policy_find_size(p, DEFAULT_MACHINE_TYPE, &usual);
    p->budget = (struct machine_size){budget_of(p, p->machine.millicpus, usual.millicpus),
                                      budget_of(p, p->machine.memory_bytes, usual.memory_bytes)};
    return true;
}

bool policy_find_size(const struct policy *p, const char *machine_type, struct machine_size *size)
{
    if (read_size(json_object_get(p->machine_types, machine_type), size) ||
        machine_type_parse(machine_type, size))
        return true;
    policy_find_size(p, DEFAULT_MACHINE_TYPE, size);
    return false;
}

struct accelerators policy_find_accelerators(const struct policy *p, const char *machine_type)
{
    const json_t *entry = json_object_get(p->machine_types, machine_type);
    return entry ? accelerators_of(entry) : machine_type_accelerators(machine_type);
}

bool policy_check_size(const struct policy *p, struct machine_size asked, struct err *err)
{
    return p->scale_down ||
           (asked.millicpus <= p->machine.millicpus &&
            asked.memory_bytes <= p->machine.memory_bytes) ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "it can never fit: it asks for %s, this machine has %s, and the site does not "
                   "scale work down (jobs.scale_down)",
                   machine_size_format(asked).text, machine_size_format(p->machine).text);
}

struct machine_size policy_charge(const struct policy *p, struct machine_size asked)
{
    return (struct machine_size){MIN(asked.millicpus, p->machine.millicpus),
                                 MIN(asked.memory_bytes, p->machine.memory_bytes)};
}

enum dimension policy_dimension(const struct policy *p, const char *accelerator)
{
    for (unsigned i = 0; i < p->accelerator_kinds; i++)
        if (strcmp(p->accelerators[i].name, accelerator) == 0)
            return DIM_ACCELERATORS + i;
    return DIM_COUNT;
}

struct amount policy_amount(const struct policy *p, struct machine_size asked,
                            const char *accelerator, int64_t count)
{
    struct machine_size charge = policy_charge(p, asked);
    struct amount a = {
        {[DIM_MILLICPUS] = charge.millicpus, [DIM_MEMORY_BYTES] = charge.memory_bytes}};
    enum dimension kind = count ? policy_dimension(p, accelerator) : DIM_COUNT;
    if (kind != DIM_COUNT)
        a.of[kind] = count;
    return a;
}

static int64_t share_of(int64_t machine, int64_t replica, int64_t total)
{
    return total <= machine ? replica : (int64_t)((__int128_t)machine * replica / total);
}

/* Replicas often take turns to work, and sharing a CPU harms none, so each may use a whole one. */
struct machine_size policy_scale(const struct policy *p, struct machine_size replica,
                                 struct machine_size total)
{
    int64_t millicpus = share_of(p->machine.millicpus, replica.millicpus, total.millicpus);
    int64_t least = MIN(MIN(replica.millicpus, p->machine.millicpus), 1000);
    return (struct machine_size){
        MAX(millicpus, least),
        share_of(p->machine.memory_bytes, replica.memory_bytes, total.memory_bytes)};
}
