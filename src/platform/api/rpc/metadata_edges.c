/* The methods that join artifacts, contexts and executions, and those that follow the joins. */
#include "base/text.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/checks.h"
#include "platform/api/rpc/metadata.h"
#include "platform/control/metadata/nodes.h"
#include "platform/control/metadata/subgraph.h"

#define MAX_EDGES 5000 /* in one request */

typedef bool member_change(struct txn *t, const char *context, const char *member, struct err *err);

/* Only the store of `own` has been authorised, so nothing is looked up in another. */
static bool read_neighbour(struct txn *t, const struct name *own, enum metadata_kind kind,
                           const char *text, struct metadata_name *name, struct err *err)
{
    struct slice store = node_store(own->text);
    *name = node_stored_name(t, text);
    struct slice id = slice_of(name->text);
    return (slice_take_prefix(&id, store) && slice_take_prefix(&id, SLICE("/")) &&
            slice_equal(slice_take_until(&id, '/'), slice_of(node_collection(kind))) &&
            name_check_id(id, err)) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a name like %.*s/%s/ID",
                   text_shown(slice_of(text)).text, (int)store.size, store.data,
                   node_collection(kind));
}

static bool check_count(const json_t *list, const char *field, struct err *err)
{
    return json_array_size(list) <= MAX_EDGES ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s: there are %zu, and the limit is %d", field,
                   json_array_size(list), MAX_EDGES);
}

static json_t *change_members(struct rpc *rpc, member_change *change, struct err *err)
{
    static const char *const fields[] = {
        [METADATA_ARTIFACT] = "artifacts",
        [METADATA_CONTEXT] = "childContexts",
        [METADATA_EXECUTION] = "executions",
    };
    struct name context;
    if (!kind_allow(rpc, rpc_string(rpc, "context"), ONE_REGION, &context, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    struct node node;
    bool ok = node_find(t, context.text, &node, err);
    for (enum metadata_kind kind = METADATA_ARTIFACT; ok && kind <= METADATA_EXECUTION; kind++) {
        const json_t *names = json_object_get(rpc->request, fields[kind]);
        ok = check_count(names, fields[kind], err);
        for (size_t i = 0; ok && i < json_array_size(names); i++) {
            struct metadata_name member;
            ok = (read_neighbour(t, &context, kind, json_string_value(json_array_get(names, i)),
                                 &member, err) &&
                  change(t, context.text, member.text, err)) ||
                 err_wrap(err, "%s[%zu]", fields[kind], i);
        }
    }
    return kind_commit(rpc, t, ok ? json_object() : NULL, err);
}

json_t *context_add_members(struct rpc *rpc, struct err *err)
{
    return change_members(rpc, metadata_add_member, err);
}

json_t *context_remove_children(struct rpc *rpc, struct err *err)
{
    return change_members(rpc, metadata_remove_member, err);
}

static bool add_event(struct txn *t, const struct name *execution, const json_t *event,
                      struct err *err)
{
    struct metadata_name artifact;
    bool is_output = strcmp(json_get_string(event, "type"), "OUTPUT") == 0;
    return check_resource(message_type_find(SLICE(VERTEX "Event")), event, err) &&
           read_neighbour(t, execution, METADATA_ARTIFACT, json_get_string(event, "artifact"),
                          &artifact, err) &&
           metadata_add_event(t, execution->text, is_output ? METADATA_OUTPUT : METADATA_INPUT,
                              artifact.text, json_object_get(event, "labels"), err);
}

json_t *execution_add_events(struct rpc *rpc, struct err *err)
{
    struct name execution;
    const json_t *events = json_object_get(rpc->request, "events");
    if (!kind_allow(rpc, rpc_string(rpc, "execution"), ONE_REGION, &execution, err) ||
        !check_count(events, "events", err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    struct node node;
    bool ok = node_find(t, execution.text, &node, err);
    for (size_t i = 0; ok && i < json_array_size(events); i++)
        ok = add_event(t, &execution, json_array_get(events, i), err) ||
             err_wrap(err, "events[%zu]", i);
    return kind_commit(rpc, t, ok ? json_object() : NULL, err);
}

json_t *context_query(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "context"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    return own_end_read(t, subgraph_of_context(t, name.text, err), err);
}

json_t *execution_query(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "execution"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    return own_end_read(t, subgraph_of_execution(t, name.text, err), err);
}

json_t *artifact_query(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "artifact"), ONE_REGION, &name, err))
        return NULL;
    json_int_t hops = json_integer_value(json_object_get(rpc->request, "maxHops"));
    if (hops < 0) {
        err_format(err, ERR_INVALID_ARGUMENT, "maxHops must not be negative");
        return NULL;
    }
    struct txn *t = db_begin_read(rpc->call->platform->db);
    return own_end_read(t, subgraph_of_artifact(t, name.text, hops, rpc_string(rpc, "filter"), err),
                        err);
}
