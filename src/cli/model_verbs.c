#include "cli/model_verbs.h"

#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/storage.h"
#include "cli/storage_verb.h"

/* Takes `items`, which may be NULL. */
static bool show_list(const struct model_errand *e, const char *key, json_t *items,
                      void (*report)(const json_t *))
{
    if (!items)
        return false;
    if (e->options->remote.json)
        command_print_json(json_pack("{sO}", key, items));
    else if (json_array_size(items))
        report(items);
    else
        log_info("No %s%s", key, e->options->filter ? " match" : " yet");
    if (json_array_size(items) == e->options->limit && !e->options->remote.json)
        log_info("These are the newest %zu; --limit shows more.", e->options->limit);
    json_decref(items);
    return true;
}

static const char *filter_of(const struct model_errand *e)
{
    return e->options->filter ? e->options->filter : "";
}

bool models_list(const struct model_errand *e, struct err *err)
{
    json_t *models = resource_client_list(e->remote, "models", e->options->region, filter_of(e),
                                          e->options->limit, err);
    return show_list(e, "models", models, model_report_list);
}

bool models_versions(const struct model_errand *e, struct err *err)
{
    struct path path =
        path_format("/v1/%s:listVersions?orderBy=create_time+desc&filter=%s",
                    json_get_string(e->model, "name"), remote_escape(e->remote, filter_of(e)));
    json_t *versions =
        resource_client_pages(e->remote, path.text, "models", e->options->limit, err);
    return show_list(e, "versions", versions, model_report_versions);
}

bool models_evaluations(const struct model_errand *e, struct err *err)
{
    struct path path = path_format("/v1/%s/evaluations?filter=%s", e->name,
                                   remote_escape(e->remote, filter_of(e)));
    json_t *found =
        resource_client_pages(e->remote, path.text, "modelEvaluations", e->options->limit, err);
    return show_list(e, "evaluations", found, model_report_evaluations);
}

static json_t *get_details(const struct model_errand *e, struct err *err)
{
    return remote_ask(e->remote, "GET", NULL, err, "/trainyard/v1/%s", e->name);
}

bool models_describe(const struct model_errand *e, struct err *err)
{
    json_t *details = get_details(e, err);
    if (!details)
        return false;
    if (e->options->remote.json)
        command_print_json(json_pack("{sO sO}", "model", e->model, "details", details));
    else
        model_report_one(e->model, details);
    json_decref(details);
    return true;
}

/* Takes `result`, which is NULL after a failure. */
static bool finish(const struct model_errand *e, json_t *result, const char *words)
{
    if (!result)
        return false;
    if (e->options->remote.json)
        command_print_json(json_incref(result));
    else
        log_info("%s", words);
    json_decref(result);
    return true;
}

static struct slice list_of(const char *text)
{
    return slice_of(text ? text : "");
}

static bool has_alias(const json_t *model, struct slice alias)
{
    const json_t *aliases = json_object_get(model, "versionAliases");
    for (size_t i = 0; i < json_array_size(aliases); i++)
        if (slice_equal(json_slice(json_array_get(aliases, i)), alias))
            return true;
    return false;
}

bool models_alias(const struct model_errand *e, struct err *err)
{
    json_t *aliases = json_array(), *body = json_pack("{so}", "versionAliases", aliases);
    struct slice alias;
    for (struct slice list = list_of(e->argument); take_list_item(&list, &alias);)
        json_array_append_new(aliases, json_of_slice(alias));
    for (struct slice list = list_of(e->options->remove); take_list_item(&list, &alias);) {
        if (!has_alias(e->model, alias)) {
            json_decref(body);
            return err_set(err, ERR_NOT_FOUND, "%s has no alias \"%s\"", path_name(e->name),
                           text_shown(alias).text);
        }
        json_array_append_new(aliases, json_sprintf("-%.*s", (int)alias.size, alias.data));
    }
    return finish(e,
                  remote_ask(e->remote, "POST", body, err, "/v1/%s:mergeVersionAliases", e->name),
                  path_format("Changed the aliases of %s", path_name(e->name)).text);
}

static bool edit_labels(const struct model_errand *e, json_t *labels, struct err *err)
{
    struct slice item;
    for (struct slice list = list_of(e->argument); take_list_item(&list, &item);)
        if (!flag_parse_pair(&labels, arena_copy(&e->remote->arena, item).data, err))
            return false;
    for (struct slice list = list_of(e->options->remove); take_list_item(&list, &item);)
        if (json_object_del(labels, arena_copy(&e->remote->arena, item).data) != 0)
            return err_set(err, ERR_NOT_FOUND, "%s has no label \"%s\"", path_name(e->name),
                           text_shown(item).text);
    return true;
}

/* A label that belongs to the other level shows through, whatever this one says. */
static void warn_of_survivors(const struct model_errand *e, const json_t *wanted,
                              const json_t *updated)
{
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(updated, "labels"), key, value)
        if (!json_equal(value, json_object_get(wanted, key)))
            log_warning("%s=%s stays, as it belongs to %s", key, json_string_value(value),
                        e->names_version ? "the model; name that without @"
                                         : "the default version; name that with @");
}

bool models_label(const struct model_errand *e, struct err *err)
{
    const char *name = e->names_version ? e->name : json_get_string(e->model, "name");
    json_t *labels = json_object(), *updated = NULL;
    json_object_update(labels, json_object_get(e->model, "labels"));
    if (edit_labels(e, labels, err))
        updated = remote_ask(
            e->remote, "PATCH",
            json_pack("{sO ss}", "labels", labels, "etag", json_get_string(e->model, "etag")), err,
            "/v1/%s?updateMask=labels", name);
    warn_of_survivors(e, labels, updated);
    json_decref(labels);
    return finish(e, updated, path_format("Changed the labels of %s", path_name(name)).text);
}

/* The version's details, once its files have been found whole. */
static json_t *verify(const struct model_errand *e, struct err *err)
{
    json_t *operation =
        remote_ask(e->remote, "POST", json_object(), err, "/trainyard/v1/%s:verify", e->name);
    json_t *response = resource_client_wait(e->remote, operation, NULL, err);
    json_t *details = response ? get_details(e, err) : NULL;
    json_decref(response);
    return details;
}

bool models_verify(const struct model_errand *e, struct err *err)
{
    json_t *details = verify(e, err);
    const json_t *files = json_object_get(details, "files");
    size_t count = json_array_size(files);
    return finish(e, details,
                  path_format("%s is whole: %zu file%s, %s bytes", path_name(e->name), count,
                              count == 1 ? "" : "s",
                              number_with_commas(model_files_bytes(files)).text)
                      .text);
}

static bool export_to_bucket(const struct model_errand *e, struct path *where, struct err *err)
{
    json_t *body = json_pack("{s{s{so}}}", "outputConfig", "artifactDestination", "outputUriPrefix",
                             json_of_slice(slice_of(e->argument)));
    json_t *operation = remote_ask(e->remote, "POST", body, err, "/v1/%s:export", e->name);
    const json_t *output = json_object_get(json_object_get(operation, "metadata"), "outputInfo");
    *where = path_format("%s", json_get_string(output, "artifactOutputUri"));
    json_t *response = resource_client_wait(e->remote, operation, NULL, err);
    bool ok = response != NULL;
    json_decref(response);
    return ok;
}

static bool check_vacant(const struct store *store, const char *folder, struct err *err)
{
    struct inventory found = {0};
    struct path prefix = path_join(folder, "");
    bool ok = is_uri(folder)
                  ? store_list(store, prefix.text, LIST_DEEP | LIST_ANY, &found, err)
                  : !file_exists(folder) ||
                        inventory_walk(&found, prefix.text, &(struct walk_rules){1, true, 1}, err);
    ok = ok && (found.count == 0 ||
                err_set(err, ERR_ALREADY_EXISTS, "%s is not empty; name a new folder", folder));
    inventory_fini(&found);
    return ok;
}

static bool export_to_folder(const struct model_errand *e, const struct store *store,
                             struct err *err)
{
    struct errand copying = {.store = *store, .is_quiet = true};
    json_t *details = check_vacant(store, e->argument, err) ? verify(e, err) : NULL;
    const char *from = json_get_string(details, "storageUri");
    copying.store.servers_folder = from;
    bool ok = details &&
              (*from || err_set(err, ERR_FAILED_PRECONDITION, "%s has no files to export",
                                path_name(e->name))) &&
              errand_copy_folder(&copying, path_join(from, "").text,
                                 path_join(e->argument, "").text, err);
    json_decref(details);
    return ok;
}

bool models_export(const struct model_errand *e, struct err *err)
{
    struct path where = path_format("%s", e->argument);
    struct store store = storage_open(e->remote);
    bool ok = store_is_servers(&store, e->argument) ? export_to_bucket(e, &where, err)
                                                    : export_to_folder(e, &store, err);
    storage_close(&store);
    if (!ok)
        return false;
    if (e->options->remote.json)
        command_print_json(
            json_pack("{ss so}", "name", e->name, "folder", json_of_slice(slice_of(where.text))));
    else
        puts(where.text);
    return true;
}

static bool check_has_one_version(const struct model_errand *e, const char *model, struct err *err)
{
    json_t *page = remote_ask(e->remote, "GET", NULL, err, "/v1/%s:listVersions?pageSize=1", model);
    bool ok =
        page && (!json_object_get(page, "nextPageToken") ||
                 err_set(err, ERR_FAILED_PRECONDITION,
                         "%s has several versions; name one with @, or delete them all with --all",
                         path_name(model)));
    json_decref(page);
    return ok;
}

bool models_delete(const struct model_errand *e, struct err *err)
{
    const char *name = e->names_version ? e->name : json_get_string(e->model, "name");
    if (e->names_version && e->options->deletes_all)
        return err_set(err, ERR_INVALID_ARGUMENT, "--all is for a whole model, so leave out the @");
    if (!e->names_version && !e->options->deletes_all && !check_has_one_version(e, name, err))
        return false;
    json_t *operation = remote_ask(e->remote, "DELETE", NULL, err, "/v1/%s%s", name,
                                   e->names_version ? ":deleteVersion" : "");
    json_t *result = resource_client_wait(e->remote, operation, NULL, err);
    json_object_clear(result);
    json_object_set_new(result, "name", json_string(name));
    return finish(e, result, path_format("Deleted %s", path_name(name)).text);
}
