#include "platform/control/tensorboard/tensorboard.h"

#include <stdlib.h>

#include "base/text.h"
#include "platform/bucket/provided.h"
#include "platform/db/resources.h"

#define BLOB_BUCKET_PREFIX "tensorboard-blobs-"
#define LOCATION_PARTS 4 /* projects/1/locations/L */

/* The resources of the collection whose path is ?1, in the region ?2. */
#define LISTED                                                                                     \
    "FROM collections c CROSS JOIN listings l ON l.collection = c.id AND c.path = ?1 AND "         \
    "+l.location = ?2 CROSS JOIN resources r USING (create_time) "

struct shelf {
    struct path collection;
    struct slice location;
};

/* The first parts of a name, without the slash after them. */
static struct slice head_of(const char *name, int parts)
{
    struct slice rest = slice_of(name), part = {name, 0};
    while (parts-- > 0 && rest.size)
        part = slice_take_until(&rest, '/');
    return slice_between(name, part.data + part.size);
}

static struct path location_of(const char *name)
{
    return path_format("%.*s", (int)head_of(name, LOCATION_PARTS).size, name);
}

static struct path parent_of(const char *name)
{
    const char *id = path_name(name), *slash = memrchr(name, '/', (size_t)(id - 1 - name));
    return path_format("%.*s", (int)(slash - name), name);
}

static bool is_in(const char *name, const char *collection)
{
    return slice_ends_with(slice_between(name, path_name(name)),
                           slice_of(path_format("/%s/", collection).text));
}

static struct shelf shelf_of(const char *parent, const char *collection)
{
    struct slice head = head_of(parent, LOCATION_PARTS - 1);
    const char *below = parent + head_of(parent, LOCATION_PARTS).size;
    return (struct shelf){path_format("%.*s/-%s/%s", (int)head.size, parent, below, collection),
                          slice_between(parent + head.size + 1, below)};
}

static bool exists(struct txn *t, const char *name)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM resources WHERE name = ?", sql_text(name));
    return cursor_next(&c);
}

/* The name of a child with that display name, other than `except`, or "". */
static struct path find_titled(struct txn *t, const char *parent, const char *collection,
                               const char *title, const char *except)
{
    struct shelf shelf = shelf_of(parent, collection);
    struct cursor c = sql_query(t, "SELECT r.name " LISTED "WHERE display_name = ?3 AND name != ?4",
                                sql_text(shelf.collection.text), sql_slice(shelf.location),
                                sql_text(title), sql_text(except));
    return path_format("%s", cursor_next(&c) ? cursor_text(&c, 0) : "");
}

static json_t *find_default(struct txn *t, const char *resource, const char *except)
{
    struct path location = location_of(resource);
    struct shelf shelf = shelf_of(location.text, "tensorboards");
    struct cursor c = sql_query(
        t, "SELECT document " LISTED "WHERE json_extract(document, '$.isDefault') AND name != ?3",
        sql_text(shelf.collection.text), sql_slice(shelf.location), sql_text(except));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}

static bool depose_default(struct txn *t, const char *successor, struct err *err)
{
    json_t *other = find_default(t, successor, successor);
    json_object_del(other, "isDefault");
    bool ok = !other || resource_update(t, other, err);
    json_decref(other);
    return ok;
}

/* The SDK's uploader looks for this very status, and for the words "already exist". */
static bool check_title(struct txn *t, const json_t *resource, const char *collection,
                        struct err *err)
{
    const char *name = json_get_string(resource, "name");
    const char *title = json_get_string(resource, "displayName");
    struct path other = find_titled(t, parent_of(name).text, collection, title, name);
    return !*other.text ||
           err_set(err, ERR_INVALID_ARGUMENT, "the display name \"%s\" already exists, in %.800s",
                   text_shown(slice_of(title)).text, other.text);
}

bool tensorboard_revise(struct txn *t, const json_t *updated, struct err *err)
{
    const char *name = json_get_string(updated, "name");
    if (json_is_true(json_object_get(updated, "isDefault")))
        return depose_default(t, name, err);
    return (!is_in(name, "runs") || check_title(t, updated, "runs", err)) &&
           (!is_in(name, "timeSeries") || check_title(t, updated, "timeSeries", err));
}

bool tensorboard_admit(struct txn *t, json_t *resource, struct err *err)
{
    const char *name = json_get_string(resource, "name");
    int64_t project_number = strtoll(name + strlen("projects/"), NULL, 10);
    if (is_in(name, "tensorboards"))
        json_object_set_new(resource, "blobStoragePathPrefix",
                            provided_bucket(t, project_number, BLOB_BUCKET_PREFIX));
    if (is_in(name, "timeSeries"))
        series_ensure(t, name, json_get_string(resource, "valueType"));
    return tensorboard_revise(t, resource, err);
}

bool tensorboard_insert(struct txn *t, json_t *resource, struct err *err)
{
    const char *name = json_get_string(resource, "name");
    struct path parent = parent_of(name);
    if (!is_in(name, "tensorboards") && !exists(t, parent.text))
        return err_set(err, ERR_NOT_FOUND, "%.900s does not exist", parent.text);
    json_object_set_new(resource, "etag", json_string(""));
    if (!resource_insert(t, resource, err) || !tensorboard_admit(t, resource, err))
        return false;
    resource_amend(t, resource);
    return true;
}

bool tensorboard_is_beside(struct txn *t, const char *name, const char *beside)
{
    struct path prefix = path_format("%s/tensorboards/", location_of(beside).text);
    return slice_starts_with(slice_of(name), slice_of(prefix.text)) && exists(t, name);
}

bool tensorboard_ensure(struct txn *t, const char *name, json_t *fields, struct err *err)
{
    json_object_set_new(fields, "name", json_string(name));
    bool ok = exists(t, name) || tensorboard_insert(t, fields, err);
    json_decref(fields);
    return ok;
}

bool tensorboard_ensure_default(struct txn *t, const char *resource, struct path *name,
                                struct err *err)
{
    json_t *found = find_default(t, resource, "");
    *name = found ? path_format("%s", json_get_string(found, "name"))
                  : path_format("%s/tensorboards/%s", location_of(resource).text,
                                resource_new_id().text);
    json_decref(found);
    return tensorboard_ensure(
        t, name->text,
        json_pack("{ss sb}", "displayName", "Default Tensorboard", "isDefault", true), err);
}

bool tensorboard_ensure_run(struct txn *t, const char *experiment, const char *title,
                            struct path *name, struct err *err)
{
    *name = find_titled(t, experiment, "runs", title, "");
    if (*name->text)
        return true;
    *name = path_format("%s/runs/%s", experiment, resource_new_id().text);
    return tensorboard_ensure(t, name->text, json_pack("{ss}", "displayName", title), err);
}

int64_t tensorboard_find_scalars(struct txn *t, const char *run, const char *tag)
{
    return series_find(t, find_titled(t, run, "timeSeries", tag, "").text, SCALAR_TYPE);
}

int64_t tensorboard_ensure_scalars(struct txn *t, const char *run, const char *tag, struct err *err)
{
    struct path name = find_titled(t, run, "timeSeries", tag, "");
    if (!*name.text) {
        name = path_format("%s/timeSeries/%s", run, resource_new_id().text);
        json_t *fields = json_pack("{so ss ss}", "displayName", json_of_slice(slice_of(tag)),
                                   "valueType", SCALAR_TYPE, "pluginName", "scalars");
        if (!tensorboard_ensure(t, name.text, fields, err))
            return 0;
    }
    int64_t id = series_find(t, name.text, SCALAR_TYPE);
    if (!id)
        err_format(err, ERR_FAILED_PRECONDITION, "the time series \"%s\" does not hold scalars",
                   text_shown(slice_of(tag)).text);
    return id;
}

struct cursor tensorboard_list_scalars(struct txn *t, const char *run)
{
    struct shelf shelf = shelf_of(run, "timeSeries");
    return sql_query(t,
                     "SELECT s.id, display_name " LISTED "CROSS JOIN series s ON s.owner = r.name "
                     "AND s.key = '" SCALAR_TYPE "' ORDER BY display_name",
                     sql_text(shelf.collection.text), sql_slice(shelf.location));
}

int64_t tensorboard_count_runs(struct txn *t, const char *tensorboard)
{
    struct shelf shelf = shelf_of(tensorboard, "experiments");
    struct cursor c = sql_query(t,
                                "SELECT count(*) FROM collections c CROSS JOIN listings l "
                                "ON l.collection = c.id WHERE path > ?1 || '/' AND "
                                "path < ?1 || '0' AND path GLOB '*/runs' AND location = ?2",
                                sql_text(shelf.collection.text), sql_slice(shelf.location));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}
