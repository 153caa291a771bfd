/* Opening the registry, finding versions, and holding them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "platform/db/resources.h"
#include "platform/registry/catalog.h"
#include "platform/registry/store.h"

/* No copy is under way yet, so one that no version has was cut short. */
static bool discard_unfinished(struct registry *registry, struct err *err)
{
    struct txn *t = db_begin_write(registry->db);
    sql_run(t, "UPDATE artifacts SET is_discarded = 1 WHERE files IS NULL");
    return db_end(t, true, err);
}

struct registry *registry_open(struct db *db, struct buckets *buckets, const char *folder,
                               struct err *err)
{
    if (!folder_create(folder, err) || !buckets_open_sealed(buckets, folder, err))
        return NULL;
    struct registry *registry = NEW(struct registry);
    *registry = (struct registry){db, buckets, path_format("%s", folder)};
    if (!discard_unfinished(registry, err) || !registry_sweep(registry, NULL, err))
        log_warning("the files of unfinished uploads stay for now: %s", err->message);
    return registry;
}

void registry_close(struct registry *registry)
{
    free(registry);
}

struct path version_name(const struct version_key *key)
{
    return path_format("%s@%" PRId64, key->model, key->number);
}

struct path version_resource(const struct version_key *key)
{
    return path_format("%s/" VERSION_COLLECTION "/%" PRId64, key->model, key->number);
}

static bool no_such_version(struct txn *t, const char *model, struct slice tag, struct err *err)
{
    struct cursor c = sql_query(
        t, "SELECT json_group_array(alias) FROM model_aliases WHERE model = ?", sql_text(model));
    json_t *aliases = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    struct nearest nearest = {.word = tag};
    for (size_t i = 0; i < json_array_size(aliases); i++)
        nearest_offer(&nearest, json_slice(json_array_get(aliases, i)));
    if (json_array_size(aliases))
        err_format(err, ERR_NOT_FOUND, "%s has no version \"%s\"", model, text_shown(tag).text);
    else
        err_format(err, ERR_NOT_FOUND, "%s does not exist", model);
    nearest_suggest(&nearest, err);
    json_decref(aliases);
    return false;
}

bool version_resolve(struct txn *t, const char *name, struct version_key *key, struct err *err)
{
    struct slice tag = slice_of(name), model = slice_take_until(&tag, '@');
    if (!strchr(name, '@'))
        tag = SLICE(DEFAULT_ALIAS);
    snprintf(key->model, sizeof key->model, "%.*s", (int)model.size, model.data);
    struct cursor c =
        sql_query(t,
                  "SELECT number FROM model_aliases WHERE model = ?1 AND alias = ?2 UNION ALL "
                  "SELECT number FROM model_versions WHERE name = ?1 || '@' || ?2",
                  sql_slice(model), sql_slice(tag));
    if (!cursor_next(&c))
        return no_such_version(t, key->model, tag, err);
    key->number = cursor_int(&c, 0);
    return true;
}

static json_t *deployed_models(struct txn *t, const char *version)
{
    struct cursor c = sql_query(t,
                                "SELECT holder, use FROM model_holds WHERE version = ? "
                                "AND holder GLOB 'projects/*/locations/*/endpoints/*'",
                                sql_text(version));
    json_t *deployed = json_array();
    while (cursor_next(&c))
        json_array_append_new(deployed, json_pack("{ss ss}", "endpoint", cursor_text(&c, 0),
                                                  "deployedModelId", cursor_text(&c, 1)));
    return deployed;
}

/* An etag has a half for the model and a half for the version, so that a change to one never fails
 * an update of the other. */
static void add_etag(struct txn *t, const char *version, json_t *model)
{
    struct cursor c = sql_query(
        t, "SELECT shared FROM model_versions v JOIN models m ON m.name = model WHERE v.name = ?",
        sql_text(version));
    struct slice shared = cursor_next(&c) ? cursor_bytes(&c, 0) : SLICE("");
    const char *changed = json_get_string(model, "versionUpdateTime");
    json_object_set_new(model, "etag",
                        json_sprintf("%016" PRIx64 "-%016" PRIx64,
                                     checksum_of(shared.data, shared.size),
                                     checksum_of(changed, strlen(changed))));
}

void registry_complete(struct txn *t, json_t *model)
{
    struct slice stored = json_slice(json_object_get(model, "name"));
    const char *number = json_get_string(model, "versionId");
    slice_take_suffix(&stored, slice_of(path_format("/" VERSION_COLLECTION "/%s", number).text));
    struct path name = path_format("%.*s", (int)stored.size, stored.data);
    struct path version = path_format("%s@%s", name.text, number);
    json_object_set_new(model, "name", json_string(name.text));

    struct cursor c =
        sql_query(t,
                  "SELECT json_extract(document, '$.createTime'), "
                  "json_extract(document, '$.updateTime') FROM resources WHERE name = ?",
                  sql_text(name.text));
    if (cursor_next(&c)) {
        json_object_set_new(model, "createTime", json_string(cursor_text(&c, 0)));
        json_object_set_new(model, "updateTime", json_string(cursor_text(&c, 1)));
    }
    json_t *deployed = deployed_models(t, version.text);
    if (json_array_size(deployed))
        json_object_set(model, "deployedModels", deployed);
    json_decref(deployed);
    add_etag(t, version.text, model);
}

bool registry_find(const struct registry *registry, struct txn *t, const char *name,
                   struct model_version *version, struct err *err)
{
    *version = (struct model_version){0};
    struct version_key key;
    if (!version_resolve(t, name, &key, err) ||
        !(version->model = resource_get(t, version_resource(&key).text, err)))
        return false;
    registry_complete(t, version->model);
    snprintf(version->name, sizeof version->name, "%s@%" PRId64, key.model, key.number);

    struct cursor c = sql_query(t,
                                "SELECT provenance, bucket, id FROM model_versions "
                                "LEFT JOIN artifacts ON id = artifact WHERE name = ?",
                                sql_text(version->name));
    if (!cursor_next(&c))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", version->name);
    version->provenance = cursor_new_json(&c, 0);
    const char *bucket = cursor_text(&c, 1), *id = cursor_text(&c, 2);
    if (*id) {
        version->folder = artifact_folder(registry, bucket, id);
        snprintf(version->storage_uri, sizeof version->storage_uri, "gs://%s/%s", bucket, id);
    }
    return true;
}

void registry_find_owner(struct txn *t, const char *model, const char *below, struct path *version)
{
    struct cursor c = sql_query(t,
                                "SELECT v.name FROM model_versions v CROSS JOIN resources r "
                                "ON r.name = v.name || ? WHERE model = ?",
                                sql_text(below), sql_text(model));
    if (cursor_next(&c))
        *version = path_format("%s", cursor_text(&c, 0));
}

void model_version_fini(struct model_version *version)
{
    json_decref(version->model);
    json_decref(version->provenance);
    version->model = version->provenance = NULL;
}

json_t *registry_files(struct txn *t, const char *version)
{
    struct cursor c = sql_query(
        t, "SELECT files FROM model_versions JOIN artifacts ON id = artifact WHERE name = ?",
        sql_text(version));
    json_t *files = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    return files ? files : json_array();
}

void registry_hold(struct txn *t, const char *version, const char *holder, const char *use)
{
    sql_run(t, "INSERT OR IGNORE INTO model_holds VALUES (?, ?, ?)", sql_text(holder),
            sql_text(use), sql_text(version));
}

void registry_release(struct txn *t, const char *holder, const char *use)
{
    sql_run(t, "DELETE FROM model_holds WHERE holder = ? AND use = ?", sql_text(holder),
            sql_text(use));
}
