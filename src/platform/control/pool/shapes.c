#include "platform/control/pool/shapes.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "platform/control/fitting.h"

#define MAX_NAME_BYTES 100
#define MAX_ACCELERATORS 1024

#define NO_VPC "jobs use the network of the server's machine, and there is no VPC"
#define MACHINE "resourcePools.machineSpec."
#define ACCOUNT "resourceRuntimeSpec.serviceAccountSpec."

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

const struct field_rule pool_rules[] = {
    {"name", HARMLESS, "`persistentResourceId` names a new one"},
    {"displayName", HONOURED},
    {"labels", HONOURED},
    {"resourcePools.id", HONOURED},
    {"resourcePools.replicaCount", HONOURED,
     "with `autoscalingSpec` it shows the present size, which starts at the minimum"},
    {"resourcePools.autoscalingSpec", HONOURED},
    {"resourcePools.diskSpec", HARMLESS, "replicas share the disk that holds the server's home"},
    {MACHINE "machineType", HONOURED},
    {MACHINE "acceleratorType", HONOURED},
    {MACHINE "acceleratorCount", HONOURED},
    {MACHINE "gpuPartitionSize", REFUSED, "GPUs are reserved whole"},
    {MACHINE "tpuTopology", REFUSED, "there are no TPUs"},
    {MACHINE "reservationAffinity", HARMLESS, "the machine is yours already"},
    {ACCOUNT "enableCustomServiceAccount", HONOURED,
     "with it each job must name a service account, and without it none may"},
    {ACCOUNT "serviceAccount", HARMLESS, "it is for Ray; each job names its own"},
    {"resourceRuntimeSpec.raySpec", REFUSED, "there are no Ray clusters"},
    {"network", REFUSED, NO_VPC},
    {"reservedIpRanges", REFUSED, NO_VPC},
    {"pscInterfaceConfig", REFUSED, NO_VPC},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {0},
};

static int64_t count_in(const json_t *object, const char *key)
{
    return strtoll(json_get_string(object, key), NULL, 10);
}

static struct shape read_machine(const json_t *machine)
{
    struct shape s = {
        .machine_spec = machine,
        .machine_type = json_get_string(machine, "machineType"),
        .accelerator = json_string_value(json_object_get(machine, "acceleratorType")),
        .accelerator_count = json_integer_value(json_object_get(machine, "acceleratorCount")),
    };
    if (!*s.machine_type)
        s.machine_type = DEFAULT_MACHINE_TYPE;
    if (s.accelerator)
        snprintf(s.name.text, sizeof s.name.text, "%s with %d %s",
                 text_shown(slice_of(s.machine_type)).text, (int)s.accelerator_count,
                 s.accelerator);
    else
        snprintf(s.name.text, sizeof s.name.text, "%s", text_shown(slice_of(s.machine_type)).text);
    return s;
}

struct shape_name shape_name_of(const json_t *machine_spec)
{
    return read_machine(machine_spec).name;
}

static json_t *entry_at(const json_t *resource, size_t index)
{
    return json_array_get(json_object_get(resource, "resourcePools"), index);
}

size_t shape_count(const json_t *resource)
{
    return json_array_size(json_object_get(resource, "resourcePools"));
}

struct shape shape_at(const json_t *resource, size_t index)
{
    const json_t *entry = entry_at(resource, index);
    const json_t *bounds = json_object_get(entry, "autoscalingSpec");
    struct shape s = read_machine(json_object_get(entry, "machineSpec"));
    s.autoscales = json_object_size(bounds) > 0;
    s.least = s.autoscales ? count_in(bounds, "minReplicaCount") : count_in(entry, "replicaCount");
    s.most = s.autoscales ? count_in(bounds, "maxReplicaCount") : s.least;
    return s;
}

int64_t shapes_most(const json_t *resource, const char *shape_name)
{
    int64_t most = 0;
    for (size_t i = 0; i < shape_count(resource); i++) {
        struct shape s = shape_at(resource, i);
        most += strcmp(s.name.text, shape_name) == 0 ? s.most : 0;
    }
    return most;
}

static bool check_counts(const json_t *entry, const struct shape *s, struct err *err)
{
    if (s->least < 1 || s->least > POOL_MAX_REPLICAS)
        return invalid(err, "%s must be from 1 to %d",
                       s->autoscales ? "autoscalingSpec.minReplicaCount" : "replicaCount",
                       POOL_MAX_REPLICAS);
    if (s->autoscales && (s->most <= s->least || s->most > POOL_MAX_REPLICAS))
        return invalid(err,
                       "autoscalingSpec.maxReplicaCount must be more than minReplicaCount, and at "
                       "most %d",
                       POOL_MAX_REPLICAS);
    int64_t given = count_in(entry, "replicaCount");
    return !given || (given >= s->least && given <= s->most) ||
           invalid(err, "replicaCount must be from minReplicaCount to maxReplicaCount");
}

static bool check_machine(const json_t *entry, const struct shape *s, struct err *err)
{
    size_t size = strlen(json_get_string(json_object_get(entry, "machineSpec"), "machineType"));
    if (size == 0 || size > MAX_NAME_BYTES)
        return invalid(err, "machineSpec.machineType is required, and may have at most %d bytes",
                       MAX_NAME_BYTES);
    if (!s->accelerator != !s->accelerator_count)
        return invalid(err, "machineSpec needs both acceleratorType and acceleratorCount, or "
                            "neither");
    return (s->accelerator_count >= 0 && s->accelerator_count <= MAX_ACCELERATORS) ||
           invalid(err, "machineSpec.acceleratorCount must be from 1 to %d", MAX_ACCELERATORS);
}

static bool has_id(const json_t *resource, const char *id, size_t except)
{
    for (size_t i = 0; i < shape_count(resource); i++)
        if (i != except && strcmp(json_get_string(entry_at(resource, i), "id"), id) == 0)
            return true;
    return false;
}

static bool settle_id(json_t *resource, size_t index, const struct shape *s, struct err *err)
{
    json_t *entry = entry_at(resource, index);
    const char *given = json_get_string(entry, "id");
    if (strlen(given) > 2 * (size_t)MAX_NAME_BYTES)
        return invalid(err, "id may have at most %d bytes", 2 * MAX_NAME_BYTES);
    if (*given)
        return !has_id(resource, given, index) ||
               invalid(err, "another has the id \"%s\" too", text_shown(slice_of(given)).text);
    json_object_set_new(entry, "id", json_string(s->machine_type));
    for (int n = 2; has_id(resource, json_get_string(entry, "id"), index); n++)
        json_object_set_new(entry, "id", json_sprintf("%s-%d", s->machine_type, n));
    return true;
}

bool shapes_check(json_t *resource, struct err *err)
{
    if (shape_count(resource) == 0 || shape_count(resource) > POOL_MAX_SHAPES)
        return invalid(err, "resourcePools must list from 1 to %d pools", POOL_MAX_SHAPES);
    for (size_t i = 0; i < shape_count(resource); i++) {
        json_t *entry = entry_at(resource, i);
        struct shape s = shape_at(resource, i);
        if (!check_machine(entry, &s, err) || !check_counts(entry, &s, err) ||
            !settle_id(resource, i, &s, err))
            return err_wrap(err, "resourcePools[%zu]", i);
        json_object_set_new(entry, "replicaCount", json_sprintf("%d", (int)s.least));
    }
    return true;
}

/* A small machine's budget is padded, so that a few jobs of the usual type can share it (policy.h).
 * A few replicas of that type would reserve all of it. So there, as a job does, a pool counts as at
 * most the machine, and it leaves room for one such job. */
static int64_t scale_down(int64_t wanted, int64_t machine, int64_t budget, int64_t usual)
{
    return budget > machine && wanted > machine ? MIN(machine, budget - usual) : wanted;
}

static void fit_to_small_machine(const struct policy *p, struct amount *least)
{
    struct machine_size usual;
    policy_find_size(p, DEFAULT_MACHINE_TYPE, &usual);
    usual = policy_charge(p, usual);
    least->of[DIM_MILLICPUS] = scale_down(least->of[DIM_MILLICPUS], p->machine.millicpus,
                                          p->budget.millicpus, usual.millicpus);
    least->of[DIM_MEMORY_BYTES] = scale_down(least->of[DIM_MEMORY_BYTES], p->machine.memory_bytes,
                                             p->budget.memory_bytes, usual.memory_bytes);
}

static bool check_site_holds(const struct policy *p, const struct amount *least, struct err *err)
{
    struct machine_size size = {least->of[DIM_MILLICPUS], least->of[DIM_MEMORY_BYTES]};
    if (size.millicpus > p->budget.millicpus || size.memory_bytes > p->budget.memory_bytes)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the pool can never fit: it reserves %s, and all jobs together may have %s",
                       machine_size_format(size).text, machine_size_format(p->budget).text);
    for (size_t i = 0; i < p->accelerator_kinds; i++)
        if (least->of[DIM_ACCELERATORS + i] > p->accelerators[i].count)
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "the pool can never fit: it reserves %d %s, and the site has %d",
                           (int)least->of[DIM_ACCELERATORS + i], p->accelerators[i].name,
                           (int)p->accelerators[i].count);
    return true;
}

bool shapes_measure(const struct yard *yard, const json_t *resource, struct pool_room *room,
                    struct err *err)
{
    const struct policy *p = &yard->policy;
    *room = (struct pool_room){0};
    for (size_t i = 0; i < shape_count(resource); i++) {
        struct shape s = shape_at(resource, i);
        struct machine m = machine_of(p, s.machine_spec, DEFAULT_MACHINE_TYPE);
        if (!machine_check(p, s.machine_spec, err) ||
            !fitting_of_machine(yard, &m, (size_t)s.least, err) ||
            !policy_check_size(p, m.size, err))
            return err_wrap(err, "resourcePools[%zu]", i);
        struct amount each = policy_amount(p, m.size, m.accelerators.name, m.accelerators.count);
        amount_add(&room->least, &each, s.least);
        amount_add(&room->most, &each, s.most);
        room->asked.millicpus += s.least * m.size.millicpus;
        room->asked.memory_bytes += s.least * m.size.memory_bytes;
    }
    if (p->scale_down && !p->overcommit)
        fit_to_small_machine(p, &room->least);
    return check_site_holds(p, &room->least, err);
}
