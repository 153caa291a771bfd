/* The lineage of what a home held before it had any, in the order in which that was made. */
#include "base/clock.h"
#include "base/mem.h"
#include "platform/control/lineage/lineage.h"
#include "platform/registry/catalog.h"

#define AT_ONCE 20
#define PAUSE_SECONDS 0.01

static void record_version(struct txn *t, struct buckets *buckets, const char *name,
                           const json_t *version)
{
    struct path model = path_format(
        "%.*s@%s", (int)(strstr(name, "/" VERSION_COLLECTION "/") - name), name, path_name(name));
    const char *original = json_get_string(json_object_get(version, "originalModelInfo"), "model");
    if (*original)
        lineage_model_copy(t, original, model.text);
    else
        lineage_model(t, buckets, model.text, json_get_string(version, "artifactUri"));
}

static bool record_resource(struct txn *t, struct buckets *buckets)
{
    struct cursor c = sql_query(t, "SELECT id, document FROM lineage_backlog "
                                   "JOIN resources ON create_time = id ORDER BY id LIMIT 1");
    if (!cursor_next(&c))
        return false;
    json_t *resource = cursor_new_json(&c, 1);
    const char *name = json_get_string(resource, "name");
    sql_run(t, "DELETE FROM lineage_backlog WHERE id = ?", sql_int(cursor_int(&c, 0)));
    if (json_object_get(resource, "versionId")) {
        record_version(t, buckets, name, resource);
    } else if (json_object_get(resource, "metadataSchemaUri")) {
        lineage_dataset(t, buckets, resource);
    } else {
        lineage_job_begin(t, buckets, resource);
        lineage_job_end(t, buckets, name);
    }
    json_decref(resource);
    return true;
}

static bool record_deployment(struct txn *t)
{
    struct cursor c =
        sql_query(t, "SELECT json_object('endpoint', endpoint, 'id', d.id, 'version', "
                     "version), number FROM lineage_deployment_backlog b "
                     "JOIN deployments d ON number = b.id LIMIT 1");
    if (!cursor_next(&c))
        return false;
    json_t *d = cursor_new_json(&c, 0);
    sql_run(t, "DELETE FROM lineage_deployment_backlog WHERE id = ?", sql_int(cursor_int(&c, 1)));
    lineage_deploy(t, json_get_string(d, "endpoint"), json_get_string(d, "id"),
                   json_get_string(d, "version"));
    json_decref(d);
    return true;
}

static void *start(const struct yard *yard, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c = sql_query(
        t, "SELECT 1 FROM lineage_backlog UNION ALL SELECT 1 FROM lineage_deployment_backlog");
    bool has_work = cursor_next(&c);
    if (!db_end(t, true, err))
        return NULL;
    bool *state = NEW(bool);
    *state = has_work;
    return state;
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    bool *has_work = state;
    if (!*has_work)
        return true;
    struct txn *t = db_begin_write(yard->site.db);
    int count = 0;
    while (count < AT_ONCE && (record_resource(t, yard->site.buckets) || record_deployment(t)))
        count++;
    if (!db_end(t, true, err))
        return false;
    *has_work = count == AT_ONCE;
    if (*has_work)
        *due = clock_seconds() + PAUSE_SECONDS;
    return true;
}

const struct reconciler lineage_backlog_reconciler = {"records of past lineage", step, start, free};
