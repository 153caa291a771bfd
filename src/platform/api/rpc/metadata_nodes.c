/* Artifacts, contexts and executions. They differ from the standard methods in their filters, their
 * indexes, allowMissing and what a stale etag is answered with. */
#include "base/text.h"
#include "platform/api/rpc/metadata.h"
#include "platform/api/rpc/operations.h"
#include "platform/api/rpc/paging.h"
#include "platform/control/metadata/nodes.h"
#include "platform/control/metadata/schemas.h"
#include "platform/db/resources.h"
#include "platform/schema/mask.h"

#define METADATA_MAX_BYTES MIB

#define NODE_RULES                                                                                 \
    {"displayName", HONOURED}, {"description", HONOURED}, {"labels", HONOURED},                    \
        {"etag", HONOURED, "an update with another etag than the stored one is ABORTED"},          \
        {"schemaTitle", HONOURED, "one that the store has no schema for is accepted"},             \
        {"schemaVersion", HONOURED},                                                               \
    {                                                                                              \
        "metadata", HONOURED, "up to 1 MiB as JSON"                                                \
    }

static const struct field_rule artifact_rules[] = {
    NODE_RULES, {"uri", HONOURED}, {"state", HONOURED}, {NULL}};
static const struct field_rule context_rules[] = {NODE_RULES, {"name", HONOURED}, {NULL}};
static const struct field_rule execution_rules[] = {NODE_RULES, {"state", HONOURED}, {NULL}};

/* The keys at the top lose their outer spaces, as at Google. */
static bool tidy_metadata(json_t *node, struct err *err)
{
    json_t *given = json_object_get(node, "metadata"), *value;
    if (!given)
        return true;
    size_t size = json_dumpb(given, NULL, 0, JSON_COMPACT);
    if (size > METADATA_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "metadata has %zu bytes, and the limit is %zu",
                       size, METADATA_MAX_BYTES);
    json_t *tidy = json_object();
    const char *key;
    bool ok = true;
    json_object_foreach(given, key, value) {
        struct slice trimmed = slice_trim(slice_of(key));
        ok = ok && (!json_object_getn(tidy, trimmed.data, trimmed.size) ||
                    err_set(err, ERR_INVALID_ARGUMENT,
                            "metadata has the key \"%s\" twice, once spaces are trimmed",
                            text_shown(trimmed).text));
        json_object_setn(tidy, trimmed.data, trimmed.size, value);
    }
    json_object_set_new(node, "metadata", tidy);
    return ok;
}

static const struct kind kinds[] = {
    [METADATA_ARTIFACT] = {"artifacts", &metadata_store_kind, VERTEX "Artifact", artifact_rules,
                           .check = tidy_metadata},
    [METADATA_CONTEXT] = {"contexts", &metadata_store_kind, VERTEX "Context", context_rules,
                          .check = tidy_metadata},
    [METADATA_EXECUTION] = {"executions", &metadata_store_kind, VERTEX "Execution", execution_rules,
                            .check = tidy_metadata},
};

static enum metadata_kind kind_of(const struct rpc *rpc)
{
    return (enum metadata_kind)(rpc->kind - kinds);
}

static bool is_in_default_store(const char *name)
{
    return slice_equal(node_store(name), slice_of(metadata_default_store_name(name).text));
}

static json_t *insert(const struct rpc *rpc, struct txn *t, const char *name, struct err *err)
{
    if (!kind_judge(rpc->kind, rpc->resource, err) ||
        !schema_check_node(t, name, kind_of(rpc), rpc->resource, err))
        return NULL;
    if (is_in_default_store(name))
        metadata_default_store(t, name);
    return metadata_create(t, name, json_incref(rpc->resource), err);
}

static json_t *create(struct rpc *rpc, struct err *err)
{
    struct name store, name;
    if (!kind_allow_parent(rpc, ONE_REGION, &store, err) ||
        !kind_choose_name(rpc, &store, &name, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    return kind_commit(rpc, t, insert(rpc, t, name.text, err), err);
}

/* The SDK tries a context's update again only on these very words. */
static bool check_etag(const struct rpc *rpc, const json_t *wanted, const json_t *stored,
                       enum err_code code, struct err *err)
{
    const char *etag = json_get_string(wanted, "etag"), *current = json_get_string(stored, "etag");
    return !*etag || strcmp(etag, current) == 0 ||
           err_set(err, code,
                   "Specified %s `etag`: `%s` does not match server `etag`: `%s`; get %s, and try "
                   "again",
                   rpc->kind->type + strlen(VERTEX), text_shown(slice_of(etag)).text, current,
                   json_get_string(stored, "name"));
}

/* Clients send the whole node back, so only what differs is judged: the server may have recorded a
 * name or labels that a client could not have. */
static bool judge_changes(const struct rpc *rpc, const json_t *stored, json_t *updated,
                          struct err *err)
{
    json_t *changes = json_object(), *value;
    const char *key;
    json_object_foreach(updated, key, value)
        if (!json_equal(value, json_object_get(stored, key)))
            json_object_set(changes, key, value);
    bool ok = kind_judge(rpc->kind, changes, err);
    json_object_update_new(updated, changes);
    return ok;
}

/* Takes `stored`. */
static json_t *change(const struct rpc *rpc, struct txn *t, json_t *stored, struct err *err)
{
    json_t *updated = json_copy(stored);
    json_object_set(rpc->resource, "name", json_object_get(stored, "name"));
    const char *name = json_get_string(stored, "name");
    bool ok = check_etag(rpc, rpc->resource, stored, ERR_ABORTED, err) &&
              mask_update(kind_type(rpc->kind), rpc_string(rpc, "updateMask"), rpc->resource,
                          updated, err) &&
              judge_changes(rpc, stored, updated, err) &&
              schema_check_node(t, name, kind_of(rpc), updated, err) &&
              metadata_update(t, updated, err);
    json_decref(stored);
    if (ok)
        return updated;
    json_decref(updated);
    return NULL;
}

static json_t *update(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, json_get_string(rpc->resource, "name"), ONE_REGION, &name, err))
        return NULL;
    struct call *call = rpc->call;
    bool may_create = json_is_true(json_object_get(rpc->request, "allowMissing"));
    if (may_create && !call_allow(call, slice_of(call_format(call, "%s", call->project.id)),
                                  call_format(call, "aiplatform.%s.create", rpc->kind->collection),
                                  name.text, err))
        return NULL;
    call->permission = rpc->method->permission;
    call->detail = rpc_string(rpc, "updateMask");
    struct txn *t = db_begin_write(call->platform->db);
    json_t *stored = resource_get(t, name.text, err);
    json_t *node = stored       ? change(rpc, t, stored, err)
                   : may_create ? insert(rpc, t, name.text, err)
                                : NULL;
    return kind_commit(rpc, t, node, err);
}

/* The default store counts as empty until it has been made. */
static bool check_store(struct txn *t, const char *store, struct err *err)
{
    return is_in_default_store(store) || node_key(t, slice_of(store)) ||
           err_set(err, ERR_NOT_FOUND, "%s does not exist", store);
}

static json_t *list(struct rpc *rpc, struct err *err)
{
    struct name store;
    struct paging paging;
    if (!kind_allow_parent(rpc, ANY_REGION, &store, err) ||
        !paging_start(&paging, rpc, store.text, PAGE_DEFAULT_COUNT, err))
        return NULL;
    struct metadata_query query = {store.text,
                                   kind_of(rpc),
                                   rpc_string(rpc, "filter"),
                                   rpc_string(rpc, "orderBy"),
                                   paging.after,
                                   paging.max_count,
                                   PAGE_MAX_BYTES};
    struct txn *t = db_begin_read(rpc->call->platform->db);
    bool ok = (store.is_anywhere || check_store(t, store.text, err)) &&
              metadata_list(t, &query, &paging.page, err);
    return paging_finish(&paging, db_end(t, ok, err));
}

static json_t *delete_node(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "name"), ONE_REGION, &name, err))
        return NULL;
    struct name location = name_of_location(rpc->call, &name);
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *stored = resource_get(t, name.text, err), *operation = NULL;
    if (stored && check_etag(rpc, rpc->request, stored, ERR_FAILED_PRECONDITION, err)) {
        metadata_delete(t, name.text);
        operation = operation_add_done(rpc, t, &location, json_object(), err);
    }
    json_decref(stored);
    return kind_commit(rpc, t, operation, err);
}

/* One of only spaces or comments would purge everything. */
static bool is_blank(struct arena *arena, const char *text)
{
    struct filter *filter;
    struct err malformed;
    return filter_parse(arena, text, &filter, &malformed) && !filter;
}

static json_t *purge(struct rpc *rpc, struct err *err)
{
    struct name store;
    if (!kind_allow_parent(rpc, ONE_REGION, &store, err))
        return NULL;
    struct metadata_query query = {store.text, kind_of(rpc), rpc_string(rpc, "filter")};
    if (is_blank(rpc->call->arena, query.filter)) {
        err_format(err, ERR_INVALID_ARGUMENT, "filter is required");
        return NULL;
    }
    json_t *sample = json_is_true(json_object_get(rpc->request, "force")) ? NULL : json_array();
    size_t count = 0;
    bool ok = metadata_purge(rpc, &query, sample, &count, err);
    json_t *response = json_object();
    if (count)
        json_object_update_new(
            response,
            json_pack("{so sO*}", "purgeCount", json_sprintf("%zu", count), "purgeSample", sample));
    rpc->call->detail = call_format(rpc->call, "%s %zu: %s", sample ? "counted" : "deleted", count,
                                    text_shown(slice_of(query.filter)).text);
    json_decref(sample);
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *operation = ok && check_store(t, store.text, err)
                            ? operation_add_done(rpc, t, &store, json_incref(response), err)
                            : NULL;
    json_decref(response);
    return kind_commit(rpc, t, operation, err);
}

static const struct field_rule rules[] = {
    {"name", HONOURED},        {"parent", HONOURED},
    {"filter", HONOURED},      {"orderBy", HONOURED},
    {"pageSize", HONOURED},    {"pageToken", HONOURED},
    {"updateMask", HONOURED},  {"allowMissing", HONOURED},
    {"etag", HONOURED},        {"force", HONOURED},
    {"artifactId", HONOURED},  {"contextId", HONOURED},
    {"executionId", HONOURED}, {NULL},
};

static const struct field_rule delete_rules[] = {
    {"name", HONOURED},
    {"etag", HONOURED},
    {"force", HARMLESS, "Google has not defined it"},
    {NULL},
};

static const struct field_rule graph_rules[] = {
    {"context", HONOURED},    {"artifacts", HONOURED},
    {"executions", HONOURED}, {"childContexts", HONOURED},
    {"execution", HONOURED},  {"events", HONOURED},
    {"artifact", HONOURED},   {"maxHops", HONOURED},
    {"filter", HONOURED},     {NULL},
};

#define NODE_METHODS(Type, collection)                                                             \
    {METADATA "Create" Type, "aiplatform." collection ".create", create, rules},                   \
        {METADATA "Get" Type, "aiplatform." collection ".get", standard_get, rules},               \
        {METADATA "List" Type "s", "aiplatform." collection ".list", list, rules,                  \
         "[lineage.md](lineage.md#filters) has the filters."},                                     \
        {METADATA "Update" Type, "aiplatform." collection ".update", update, rules,                \
         "With no mask, each field that is given replaces the stored one."},                       \
        {METADATA "Delete" Type, "aiplatform." collection ".delete", delete_node, delete_rules},   \
    {                                                                                              \
        METADATA "Purge" Type "s", "aiplatform." collection ".delete", purge, rules                \
    }

static const struct rpc_method artifact_methods[] = {
    NODE_METHODS("Artifact", "artifacts"),
    {METADATA "QueryArtifactLineageSubgraph", "aiplatform.artifacts.get", artifact_query,
     graph_rules, "A hop is one event. 0 hops is no limit, since it is sent as no value."},
    {NULL},
};

static const struct rpc_method context_methods[] = {
    NODE_METHODS("Context", "contexts"),
    {METADATA "AddContextArtifactsAndExecutions",
     "aiplatform.contexts.addContextArtifactsAndExecutions", context_add_members, graph_rules},
    {METADATA "AddContextChildren", "aiplatform.contexts.addContextChildren", context_add_members,
     graph_rules},
    {METADATA "RemoveContextChildren", "aiplatform.contexts.update", context_remove_children,
     graph_rules},
    {METADATA "QueryContextLineageSubgraph", "aiplatform.contexts.queryContextLineageSubgraph",
     context_query, graph_rules},
    {NULL},
};

static const struct rpc_method execution_methods[] = {
    NODE_METHODS("Execution", "executions"),
    {METADATA "AddExecutionEvents", "aiplatform.executions.addExecutionEvents",
     execution_add_events, graph_rules},
    {METADATA "QueryExecutionInputsAndOutputs",
     "aiplatform.executions.queryExecutionInputsAndOutputs", execution_query, graph_rules},
    {NULL},
};

const struct rpc_service artifact_service = {"Artifacts", artifact_methods,
                                             &kinds[METADATA_ARTIFACT]};
const struct rpc_service context_service = {"Contexts", context_methods, &kinds[METADATA_CONTEXT]};
const struct rpc_service execution_service = {"Executions", execution_methods,
                                              &kinds[METADATA_EXECUTION]};
