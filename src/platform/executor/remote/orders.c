#include "platform/executor/remote/orders.h"

#include <stdio.h>

#include "platform/executor/names.h"

enum kind { TEXT, JSON, SWITCH, NUMBER, BYTES, UNSIGNED };

struct member {
    const char *name;
    enum kind kind;
    size_t offset;
};

#define OF_GANG(name, kind)                                                                        \
    {                                                                                              \
#name, kind, offsetof(struct gang_plan, name)                                              \
    }
#define OF_REPLICA(name, kind)                                                                     \
    {                                                                                              \
#name, kind, offsetof(struct replica_plan, name)                                           \
    }

static const struct member gang_members[] = {
    OF_GANG(id, TEXT),
    OF_GANG(project_id, TEXT),
    OF_GANG(bucket_folder, TEXT),
    OF_GANG(logins, JSON),
    OF_GANG(pins, JSON),
    OF_GANG(lineage, TEXT),
    OF_GANG(grace_seconds, NUMBER),
    OF_GANG(is_service, SWITCH),
    OF_GANG(follows_loss, SWITCH),
    OF_GANG(backed_buckets, JSON),
    {0},
};

static const struct member replica_members[] = {
    OF_REPLICA(name, TEXT),
    OF_REPLICA(image, TEXT),
    OF_REPLICA(only_pulls, SWITCH),
    OF_REPLICA(command, JSON),
    OF_REPLICA(args, JSON),
    OF_REPLICA(python_module, TEXT),
    OF_REPLICA(package_uris, JSON),
    OF_REPLICA(source_uri, TEXT),
    OF_REPLICA(env, JSON),
    OF_REPLICA(cpus, NUMBER),
    OF_REPLICA(memory_bytes, BYTES),
    OF_REPLICA(machine_type, TEXT),
    OF_REPLICA(accelerator, TEXT),
    OF_REPLICA(accelerator_count, UNSIGNED),
    OF_REPLICA(http_port, UNSIGNED),
    OF_REPLICA(model_folder, TEXT),
    OF_REPLICA(startup_probe, JSON),
    OF_REPLICA(health_probe, JSON),
    OF_REPLICA(liveness_probe, JSON),
    OF_REPLICA(secrets, JSON),
    OF_REPLICA(network, UNSIGNED),
    {0},
};

static json_t *new_value(enum kind kind, const void *field)
{
    switch (kind) {
    case TEXT:
        return *(const char *const *)field ? json_string_nocheck(*(const char *const *)field)
                                           : NULL;
    case JSON:
        return json_deep_copy(*(const json_t *const *)field);
    case SWITCH:
        return json_boolean(*(const bool *)field);
    case NUMBER:
        return json_of_double(*(const double *)field);
    case BYTES:
        return json_of_count(*(const uint64_t *)field);
    case UNSIGNED:
        return json_of_count(*(const unsigned *)field);
    }
    return NULL;
}

static json_t *new_object(const struct member *members, const void *plan)
{
    json_t *object = json_object(), *value;
    for (const struct member *m = members; m->name; m++)
        if ((value = new_value(m->kind, (const char *)plan + m->offset)))
            json_object_set_new(object, m->name, value);
    return object;
}

static void read_member(const json_t *object, const struct member *m, void *field)
{
    const json_t *value = json_object_get(object, m->name);
    switch (m->kind) {
    case TEXT:
        *(const char **)field = json_string_value(value);
        break;
    case JSON:
        *(const json_t **)field = value;
        break;
    case SWITCH:
        *(bool *)field = json_is_true(value);
        break;
    case NUMBER:
        *(double *)field = json_number_value(value);
        break;
    case BYTES:
        *(uint64_t *)field = json_get_count(object, m->name);
        break;
    case UNSIGNED:
        *(unsigned *)field = (unsigned)json_get_count(object, m->name);
        break;
    }
}

static void read_object(const json_t *object, const struct member *members, void *plan)
{
    for (const struct member *m = members; m->name; m++)
        read_member(object, m, (char *)plan + m->offset);
}

json_t *orders_of_plan(const struct gang_plan *plan)
{
    json_t *orders = new_object(gang_members, plan), *replicas = json_array();
    for (size_t i = 0; i < plan->replica_count; i++)
        json_array_append_new(replicas, new_object(replica_members, &plan->replicas[i]));
    json_object_set_new(orders, "replicas", replicas);
    return orders;
}

bool orders_read_plan(struct arena *arena, const json_t *orders, struct gang_plan *plan,
                      struct err *err)
{
    const json_t *given = json_object_get(orders, "replicas");
    size_t count = json_array_size(given);
    struct replica_plan *replicas = arena_alloc(arena, (count + 1) * sizeof *replicas);
    *plan = (struct gang_plan){.replicas = replicas, .replica_count = count};
    read_object(orders, gang_members, plan);
    bool ok = count && plan->id && is_name(plan->id) && plan->project_id &&
              is_name(plan->project_id) && plan->bucket_folder;
    for (struct replica_plan *r = replicas; ok && r < replicas + count; r++) {
        read_object(json_array_get(given, (size_t)(r - replicas)), replica_members, r);
        ok = r->name && is_name(r->name) && r->network <= NETWORK_OF_GANG;
    }
    return ok ||
           err_set(err, ERR_DATA_LOSS, "the server's plan is not one that this node can read");
}

json_t *orders_of_status(const struct replica_status *s)
{
    return json_pack("{si si si sI sI so}", "phase", (int)s->phase, "end", (int)s->end, "code",
                     s->code, "start_time", (json_int_t)s->start_time_us, "end_time",
                     (json_int_t)s->end_time_us, "detail", json_of_slice(slice_of(s->detail)));
}

bool orders_read_status(const json_t *object, struct replica_status *s)
{
    uint64_t phase = json_get_count(object, "phase"), end = json_get_count(object, "end");
    if (phase > REPLICA_ENDED || end > END_LOST)
        return false;
    *s = (struct replica_status){(enum replica_phase)phase, (enum replica_end)end,
                                 (int)(json_get_count(object, "code") & 0xff),
                                 (int64_t)json_get_count(object, "start_time"),
                                 (int64_t)json_get_count(object, "end_time")};
    snprintf(s->detail, sizeof s->detail, "%s", json_get_string(object, "detail"));
    return true;
}
