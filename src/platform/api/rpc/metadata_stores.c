/* MetadataStores and their MetadataSchemas. */
#include "platform/api/rpc/metadata.h"
#include "platform/control/metadata/schemas.h"

#define PURGE_PAGE_COUNT 1000
#define PURGE_BATCH_COUNT 200
#define PURGE_SAMPLE_COUNT 100

/* Appends [name, etag] for each node that passes. */
static bool find_doomed(struct db *db, struct metadata_query query, json_t *doomed, struct err *err)
{
    query.max_count = PURGE_PAGE_COUNT;
    query.max_bytes = 16 * MIB;
    json_t *after = NULL;
    bool ok;
    do {
        struct page page;
        query.after = after;
        struct txn *t = db_begin_read(db);
        ok = db_end(t, metadata_list(t, &query, &page, err), err);
        size_t i;
        json_t *node;
        json_array_foreach(page.items, i, node)
            json_array_append_new(doomed, json_pack("[OO]", json_object_get(node, "name"),
                                                    json_object_get(node, "etag")));
        json_decref(after);
        after = ok ? json_incref(page.next) : NULL;
        page_fini(&page);
    } while (after);
    return ok;
}

bool metadata_purge(const struct rpc *rpc, const struct metadata_query *query, json_t *sample,
                    size_t *count, struct err *err)
{
    struct db *db = rpc->call->platform->db;
    json_t *doomed = json_array();
    bool ok = find_doomed(db, *query, doomed, err);
    size_t total = json_array_size(doomed);
    *count = sample ? total : 0;
    for (size_t i = 0; sample && i < MIN(total, PURGE_SAMPLE_COUNT); i++)
        json_array_append(sample, json_array_get(json_array_get(doomed, i), 0));
    for (size_t i = 0; ok && !sample && i < total;) {
        struct txn *t = db_begin_write(db);
        for (size_t end = MIN(i + PURGE_BATCH_COUNT, total); i < end; i++) {
            const json_t *pair = json_array_get(doomed, i);
            *count += metadata_delete_unchanged(t, json_string_value(json_array_get(pair, 0)),
                                                json_string_value(json_array_get(pair, 1)));
        }
        /* The audit log learns of a purge even if it is cut short. */
        ok = i <= PURGE_BATCH_COUNT ? call_commit(rpc->call, t, true, err) : db_end(t, true, err);
    }
    json_decref(doomed);
    return ok;
}

static bool admit_store(const struct rpc *rpc, struct txn *t, json_t *store, struct err *err)
{
    return schemas_add_system(t, json_get_string(store, "name"), err);
}

static json_t *delete_store(struct rpc *rpc, struct err *err)
{
    struct name name;
    size_t count;
    if (!kind_allow(rpc, rpc_string(rpc, "name"), ONE_REGION, &name, err))
        return NULL;
    for (enum metadata_kind kind = METADATA_ARTIFACT; kind <= METADATA_EXECUTION; kind++)
        if (!metadata_purge(rpc, &(struct metadata_query){name.text, kind}, NULL, &count, err))
            return NULL;
    return standard_delete(rpc, err);
}

const struct kind metadata_store_kind = {
    .collection = "metadataStores",
    .type = VERTEX "MetadataStore",
    .rules =
        (const struct field_rule[]){
            {"description", HONOURED},
            {"encryptionSpec", REFUSED,
             "there is no Cloud KMS; encrypt the disk that holds the home"},
            {"dataplexConfig", REFUSED, "there is no Dataplex; lineage is always recorded"},
            {NULL},
        },
    .admit = admit_store,
};

static const struct field_rule request_rules[] = {
    {"name", HONOURED},
    {"parent", HONOURED},
    {"filter", HONOURED},
    {"pageSize", HONOURED},
    {"pageToken", HONOURED},
    {"metadataStoreId", HONOURED},
    {"metadataSchemaId", HONOURED},
    {"force", HARMLESS, "Google has withdrawn it"},
    {NULL},
};

static const struct rpc_method store_methods[] = {
    {METADATA "CreateMetadataStore", "aiplatform.metadataStores.create", standard_create,
     request_rules, "The store `default` is also made when something is first put in it."},
    {METADATA "GetMetadataStore", "aiplatform.metadataStores.get", standard_get, request_rules},
    {METADATA "ListMetadataStores", "aiplatform.metadataStores.list", standard_list, request_rules},
    {METADATA "DeleteMetadataStore", "aiplatform.metadataStores.delete", delete_store,
     request_rules, "All that it holds goes with it, experiments and lineage too."},
    {NULL},
};

const struct rpc_service metadata_store_service = {"Metadata stores", store_methods,
                                                   &metadata_store_kind};

static bool admit_schema(const struct rpc *rpc, struct txn *t, json_t *schema, struct err *err)
{
    return schema_register(t, schema, err);
}

static const struct kind schema_kind = {
    .collection = "metadataSchemas",
    .parent = &metadata_store_kind,
    .type = VERTEX "MetadataSchema",
    .rules =
        (const struct field_rule[]){
            {"schema", HONOURED, "`title`, `type`, `properties` and `items` are read"},
            {"schemaVersion", HONOURED},
            {"schemaType", HONOURED},
            {"description", HONOURED},
            {NULL},
        },
    .admit = admit_schema,
};

static const struct rpc_method schema_methods[] = {
    {METADATA "CreateMetadataSchema", "aiplatform.metadataSchemas.create", standard_create,
     request_rules},
    {METADATA "GetMetadataSchema", "aiplatform.metadataSchemas.get", standard_get, request_rules},
    {METADATA "ListMetadataSchemas", "aiplatform.metadataSchemas.list", standard_list,
     request_rules, "The system's own have a title and no properties."},
    {NULL},
};

const struct rpc_service metadata_schema_service = {"Metadata schemas", schema_methods,
                                                    &schema_kind};
