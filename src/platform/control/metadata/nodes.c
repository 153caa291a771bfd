#include "platform/control/metadata/nodes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "platform/control/metadata/schemas.h"
#include "platform/control/metadata/subjects.h"
#include "platform/db/projects.h"
#include "platform/db/resources.h"

#define LOCATION_PARTS 4 /* projects/P/locations/L */
#define STORE_PARTS 6

static const char *const collections[] = {
    [METADATA_ARTIFACT] = "artifacts",
    [METADATA_CONTEXT] = "contexts",
    [METADATA_EXECUTION] = "executions",
};

const char *node_collection(enum metadata_kind kind)
{
    return collections[kind];
}

static struct slice first_parts(const char *name, size_t count)
{
    struct slice rest = slice_of(name), part = rest;
    while (count--)
        part = slice_take_until(&rest, '/');
    return slice_between(name, part.data + part.size);
}

struct metadata_name metadata_default_store_name(const char *resource)
{
    struct slice location = first_parts(resource, LOCATION_PARTS);
    struct metadata_name store;
    snprintf(store.text, sizeof store.text, "%.*s/metadataStores/default", (int)location.size,
             location.data);
    return store;
}

struct slice node_store(const char *name)
{
    return first_parts(name, STORE_PARTS);
}

int64_t node_key(struct txn *t, struct slice name)
{
    struct cursor c =
        sql_query(t, "SELECT create_time FROM resources WHERE name = ?", sql_slice(name));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

struct metadata_name metadata_default_store(struct txn *t, const char *resource)
{
    struct metadata_name name = metadata_default_store_name(resource);
    if (node_key(t, slice_of(name.text)))
        return name;
    json_t *store = json_pack("{ss}", "name", name.text);
    struct err err;
    if (!resource_insert(t, store, &err) || !schemas_add_system(t, name.text, &err))
        name.text[0] = '\0'; /* so whatever is put in it is NOT_FOUND */
    json_decref(store);
    return name;
}

struct metadata_name metadata_name(const char *store, enum metadata_kind kind, const char *id)
{
    struct resource_id new_id = resource_new_id();
    struct metadata_name name;
    snprintf(name.text, sizeof name.text, "%s/%s/%s", store, collections[kind],
             id ? id : new_id.text);
    return name;
}

struct metadata_name node_stored_name(struct txn *t, const char *name)
{
    struct metadata_name stored;
    struct slice rest = slice_of(name);
    struct project project;
    int size = slice_take_prefix(&rest, SLICE("projects/")) &&
                       project_find(t, slice_take_until(&rest, '/'), &project)
                   ? snprintf(stored.text, sizeof stored.text, "projects/%" PRId64 "/%s",
                              project.number, rest.data)
                   : snprintf(stored.text, sizeof stored.text, "%s", name);
    return (size_t)size < sizeof stored.text ? stored : (struct metadata_name){""};
}

bool node_find(struct txn *t, const char *name, struct node *node, struct err *err)
{
    struct cursor c = sql_query(t,
                                "SELECT id, store, kind FROM resources "
                                "JOIN metadata_nodes ON id = create_time WHERE name = ?",
                                sql_text(name));
    if (!cursor_next(&c))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    *node =
        (struct node){cursor_int(&c, 0), cursor_int(&c, 1), (enum metadata_kind)cursor_int(&c, 2)};
    return true;
}

int64_t metadata_id(struct txn *t, const char *name)
{
    struct node node;
    struct err absent;
    return node_find(t, name, &node, &absent) ? node.id : 0;
}

json_t *node_get(struct txn *t, int64_t id)
{
    struct cursor c =
        sql_query(t, "SELECT document FROM resources WHERE create_time = ?", sql_int(id));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}

/* The store and the kind of a node that is yet to be made. */
static bool place_node(struct txn *t, const char *name, struct node *node, struct err *err)
{
    struct slice store = node_store(name), rest = slice_of(name + store.size);
    slice_take_prefix(&rest, SLICE("/"));
    struct slice collection = slice_take_until(&rest, '/');
    *node = (struct node){.store = node_key(t, store)};
    if (!node->store)
        return err_set(err, ERR_NOT_FOUND, "%.*s does not exist", (int)store.size, store.data);
    for (; node->kind < COUNT_OF(collections); node->kind++)
        if (rest.size && slice_equal(collection, slice_of(collections[node->kind])))
            return true;
    return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" names no artifact, context or execution",
                   text_shown(slice_of(name)).text);
}

/* Writes only what has changed, as most updates leave them alone. */
static void index_properties(struct txn *t, const struct node *node, json_t *metadata)
{
    json_t *indexed = json_object(), *value;
    const char *key;
    json_object_foreach(metadata, key, value)
        if (json_is_number(value) || json_is_boolean(value) ||
            (json_is_string(value) && json_string_length(value) <= PROPERTY_MAX_INDEXED_BYTES))
            json_object_set(indexed, key, value);
    sql_run(t,
            "DELETE FROM metadata_properties WHERE node = ? AND "
            "(key, value) NOT IN (SELECT key, value FROM json_each(?))",
            sql_int(node->id), sql_json(indexed));
    sql_run(t,
            "INSERT OR IGNORE INTO metadata_properties SELECT ?, key, value, ? FROM json_each(?)",
            sql_int(node->id), sql_int(node->store), sql_json(indexed));
    json_decref(indexed);
}

static void index_node(struct txn *t, const struct node *node, const json_t *document)
{
    json_t *subject = node->kind == METADATA_ARTIFACT ? subject_of_artifact(t, document) : NULL;
    sql_run(t,
            "INSERT INTO metadata_nodes VALUES (?6, ?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT DO UPDATE SET schema_title = ?3, uri = ?4, subject = ?5 "
            "WHERE (schema_title, uri, subject) IS NOT (?3, ?4, ?5)",
            sql_int(node->store), sql_int(node->kind),
            sql_text(json_get_string(document, "schemaTitle")),
            sql_text(json_get_string(document, "uri")), sql_text(json_string_value(subject)),
            sql_int(node->id));
    json_decref(subject);
    index_properties(t, node, json_object_get(document, "metadata"));
}

static void complete(json_t *document)
{
    json_object_set_new(document, "etag", json_string(""));
    if (!json_object_get(document, "metadata")) /* the SDK raises KeyError without it */
        json_object_set_new(document, "metadata", json_object());
}

json_t *metadata_create(struct txn *t, const char *name, json_t *fields, struct err *err)
{
    json_t *document = json_pack("{ss}", "name", name);
    json_object_update_missing(document, fields);
    complete(document);
    json_object_del(document, "parentContexts");
    json_decref(fields);
    struct node node;
    if (!place_node(t, name, &node, err) || !resource_insert(t, document, err)) {
        json_decref(document);
        return NULL;
    }
    node.id = node_key(t, slice_of(name));
    index_node(t, &node, document);
    return document;
}

json_t *metadata_ensure(struct txn *t, const char *name, json_t *fields, struct err *err)
{
    json_t *existing = node_get(t, metadata_id(t, name));
    if (!existing)
        return metadata_create(t, name, fields, err);
    json_decref(fields);
    return existing;
}

/* The copy may have been read before an edge was added. */
static void refresh_parents(struct txn *t, int64_t context, json_t *document)
{
    json_t *parents = json_array();
    for (struct cursor c = sql_query(t,
                                     "SELECT name FROM metadata_members JOIN resources "
                                     "ON create_time = context WHERE member = ? ORDER BY context",
                                     sql_int(context));
         cursor_next(&c);)
        json_array_append_new(parents, json_string(cursor_text(&c, 0)));
    if (json_array_size(parents))
        json_object_set(document, "parentContexts", parents);
    else
        json_object_del(document, "parentContexts");
    json_decref(parents);
}

void node_amend_parents(struct txn *t, int64_t context)
{
    json_t *document = node_get(t, context);
    refresh_parents(t, context, document);
    resource_amend(t, document);
    json_decref(document);
}

bool metadata_update(struct txn *t, json_t *document, struct err *err)
{
    struct node node;
    if (!node_find(t, json_get_string(document, "name"), &node, err))
        return false;
    if (node.kind == METADATA_CONTEXT)
        refresh_parents(t, node.id, document);
    complete(document);
    index_node(t, &node, document);
    return resource_update(t, document, err);
}

json_t *metadata_merge(struct txn *t, const char *name, json_t *fields, struct err *err)
{
    json_t *document = resource_get(t, name, err), *value;
    const char *key;
    json_object_foreach(fields, key, value) {
        json_t *stored = json_object_get(document, key);
        if (stored && strcmp(key, "metadata") == 0)
            json_object_update(stored, value);
        else if (document && strcmp(key, "name") != 0)
            json_object_set_new(document, key, json_deep_copy(value));
    }
    json_decref(fields);
    if (document && metadata_update(t, document, err))
        return document;
    json_decref(document);
    return NULL;
}

json_t *metadata_record_artifact(struct txn *t, const char *store, json_t *fields, struct err *err)
{
    json_t *subject = subject_of_artifact(t, fields);
    struct metadata_name twin = {""};
    if (subject && !subject_is_file(json_string_value(subject)))
        twin = subject_newest_artifact(t, store, json_string_value(subject));
    json_decref(subject);
    return *twin.text ? metadata_merge(t, twin.text, fields, err)
                      : metadata_create(t, metadata_name(store, METADATA_ARTIFACT, NULL).text,
                                        fields, err);
}

void metadata_delete(struct txn *t, const char *name)
{
    json_t *children = json_array();
    for (struct cursor c =
             sql_query(t, "SELECT member FROM metadata_members WHERE context = ? AND kind = ?",
                       sql_int(metadata_id(t, name)), sql_int(METADATA_CONTEXT));
         cursor_next(&c);)
        json_array_append_new(children, json_integer(cursor_int(&c, 0)));
    resource_delete(t, name);
    for (size_t i = 0; i < json_array_size(children); i++)
        node_amend_parents(t, json_integer_value(json_array_get(children, i)));
    json_decref(children);
}

bool metadata_delete_unchanged(struct txn *t, const char *name, const char *etag)
{
    json_t *node = node_get(t, metadata_id(t, name));
    bool is_unchanged = node && strcmp(json_get_string(node, "etag"), etag) == 0;
    json_decref(node);
    if (is_unchanged)
        metadata_delete(t, name);
    return is_unchanged;
}
