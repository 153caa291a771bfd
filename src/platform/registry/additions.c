/* Adding models, versions and evaluations. */
#include <stdio.h>

#include "base/timestamp.h"
#include "platform/db/resources.h"
#include "platform/registry/model_rules.h"
#include "platform/registry/store.h"
#include "platform/registry/testimony.h"

static bool model_exists(struct txn *t, const char *name)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM models WHERE name = ?", sql_text(name));
    return cursor_next(&c);
}

/* The model that gets the version. The parent may be named by any of its versions. */
static bool choose_model(struct txn *t, const struct new_version *wish, struct version_key *key,
                         struct err *err)
{
    if (*wish->parent_model) {
        struct path home = path_format("%s/models/", wish->location);
        if (!slice_starts_with(slice_of(wish->parent_model), slice_of(home.text)))
            return err_set(err, ERR_INVALID_ARGUMENT, "parentModel must be in %s", wish->location);
        return version_resolve(t, wish->parent_model, key, err) || err_wrap(err, "parentModel");
    }
    if (*wish->model_id && !model_check_id(slice_of(wish->model_id), err))
        return false;
    snprintf(key->model, sizeof key->model, "%s/models/%s", wish->location,
             *wish->model_id ? wish->model_id : resource_new_id().text);
    return wish->may_join || !model_exists(t, key->model) ||
           err_set(err, ERR_ALREADY_EXISTS,
                   "%s already exists; to add a version to it, name it as the parent model",
                   key->model);
}

bool registry_check(struct txn *t, const struct new_version *wish, struct err *err)
{
    struct version_key key;
    return choose_model(t, wish, &key, err);
}

static bool create_model(struct txn *t, const char *name, const json_t *given, struct err *err)
{
    json_t *resource = json_pack("{ss}", "name", name);
    json_t *shared = json_pack(
        "{sO* sO* sO*}", "displayName", json_object_get(given, "displayName"), "description",
        json_object_get(given, "description"), "labels", json_object_get(given, "labels"));
    bool ok = resource_insert(t, resource, err);
    if (ok)
        sql_run(t, "INSERT INTO models VALUES (?, 0, ?)", sql_text(name), sql_json(shared));
    json_decref(resource);
    json_decref(shared);
    return ok;
}

static json_t *abilities(const json_t *given, bool has_files)
{
    json_t *model = json_pack(
        "{s[ss] s[ss] s[ss] s{ss}}", "supportedDeploymentResourcesTypes", "DEDICATED_RESOURCES",
        "AUTOMATIC_RESOURCES", "supportedInputStorageFormats", "jsonl", "csv",
        "supportedOutputStorageFormats", "jsonl", "csv", "modelSourceInfo", "sourceType", "CUSTOM");
    if (!json_object_get(given, "containerSpec"))
        json_object_clear(model);
    if (has_files)
        json_object_set_new(
            model, "supportedExportFormats",
            json_pack("[{ss s[s]}]", "id", MODEL_EXPORT_FORMAT, "exportableContents", "ARTIFACT"));
    return model;
}

static bool insert_resource(struct txn *t, const struct version_key *key, const json_t *given,
                            bool has_files, struct err *err)
{
    json_t *resource = json_pack("{ss so ss}", "name", version_resource(key).text, "versionId",
                                 json_sprintf("%lld", (long long)key->number), "versionCreateTime",
                                 timestamp_format(timestamp_now()).text);
    json_t *defaults = abilities(given, has_files);
    json_object_update_missing(resource, (json_t *)given);
    json_object_update_missing(resource, defaults);
    json_object_del(resource, "etag");
    json_object_del(resource, "deployedModels");
    bool ok = resource_insert(t, resource, err);
    json_decref(defaults);
    json_decref(resource);
    return ok;
}

static int64_t take_number(struct txn *t, const char *model)
{
    sql_run(t, "UPDATE models SET last_number = last_number + 1 WHERE name = ?", sql_text(model));
    struct cursor c =
        sql_query(t, "SELECT last_number FROM models WHERE name = ?", sql_text(model));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

/* `artifact` is an id, or "". The labels that come with a first version are the model's. */
static bool add(const struct registry *registry, struct txn *t, const struct new_version *wish,
                const char *artifact, const json_t *provenance, struct model_version *version,
                struct err *err)
{
    struct version_key key;
    if (!choose_model(t, wish, &key, err))
        return false;
    bool is_first = !model_exists(t, key.model);
    if (is_first && !create_model(t, key.model, wish->model, err))
        return false;
    key.number = take_number(t, key.model);
    struct path name = version_name(&key);
    sql_run(t, "INSERT INTO model_versions VALUES (?, ?, ?, coalesce(?, '{}'), nullif(?, ''), ?)",
            sql_text(name.text), sql_text(key.model), sql_int(key.number),
            sql_json(is_first ? NULL : json_object_get(wish->model, "labels")), sql_text(artifact),
            sql_json(provenance));
    if (is_first)
        sql_run(t, "INSERT INTO model_aliases VALUES (?, '" DEFAULT_ALIAS "', ?)",
                sql_text(key.model), sql_int(key.number));
    return insert_resource(t, &key, wish->model, *artifact, err) &&
           version_merge_aliases(t, &key, json_object_get(wish->model, "versionAliases"), err) &&
           registry_find(registry, t, name.text, version, err);
}

bool registry_add(struct txn *t, const struct new_version *wish, struct artifact *artifact,
                  struct model_version *version, struct err *err)
{
    *version = (struct model_version){0};
    sql_run(t, "UPDATE artifacts SET files = ? WHERE id = ?", sql_json(artifact->files),
            sql_text(artifact->id));
    json_t *provenance = testimony_join(wish->provenance, artifact->told.provenance);
    bool ok = add(artifact->registry, t, wish, artifact->id, provenance, version, err);
    json_decref(provenance);
    return ok;
}

bool registry_add_copy(const struct registry *registry, struct txn *t,
                       const struct new_version *wish, const char *source,
                       struct model_version *version, struct err *err)
{
    *version = (struct model_version){0};
    struct cursor c = sql_query(t, "SELECT artifact, provenance FROM model_versions WHERE name = ?",
                                sql_text(source));
    if (!cursor_next(&c))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", source);
    struct path artifact = path_format("%s", cursor_text(&c, 0));
    json_t *provenance = cursor_new_json(&c, 1);
    bool ok = add(registry, t, wish, artifact.text, provenance, version, err);
    json_decref(provenance);
    return ok;
}

bool registry_add_evaluation(struct txn *t, const char *version, json_t *evaluation,
                             struct err *err)
{
    struct version_key key;
    if (!version_resolve(t, version, &key, err))
        return false;
    json_object_set_new(
        evaluation, "name",
        json_sprintf("%s/evaluations/%s", version_name(&key).text, resource_new_id().text));
    bool ok = resource_insert(t, evaluation, err);
    json_object_del(evaluation, "updateTime"); /* which that message lacks */
    return ok;
}
