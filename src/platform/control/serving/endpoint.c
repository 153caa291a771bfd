#include "platform/control/serving/endpoint.h"

#include <math.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/serving/timeline.h"
#include "platform/control/serving/traffic_split.h"
#include "platform/db/resources.h"

#define REMEMBER_DELETED_US (86400 * SECOND_US)
#define LONGEST_TIMEOUT_SECONDS 3600

static size_t place_of(const json_t *endpoint, const char *id)
{
    const json_t *models = json_object_get(endpoint, "deployedModels");
    size_t i = 0;
    while (i < json_array_size(models) &&
           strcmp(json_get_string(json_array_get(models, i), "id"), id) != 0)
        i++;
    return i;
}

json_t *endpoint_find_model(const json_t *endpoint, const char *id)
{
    return json_array_get(json_object_get(endpoint, "deployedModels"), place_of(endpoint, id));
}

void endpoint_put_model(json_t *endpoint, const json_t *deployed_model)
{
    if (!json_object_get(endpoint, "deployedModels"))
        json_object_set_new(endpoint, "deployedModels", json_array());
    json_t *models = json_object_get(endpoint, "deployedModels");
    json_t *entry = json_deep_copy(deployed_model);
    size_t place = place_of(endpoint, json_get_string(entry, "id"));
    json_t *status = json_object_get(json_array_get(models, place), "status");
    if (status)
        json_object_set(entry, "status", status);
    if (place < json_array_size(models))
        json_array_set_new(models, place, entry);
    else
        json_array_append_new(models, entry);
}

void endpoint_drop_model(json_t *endpoint, const char *id)
{
    json_t *models = json_object_get(endpoint, "deployedModels");
    json_array_remove(models, place_of(endpoint, id));
    if (json_array_size(models) == 0)
        json_object_del(endpoint, "deployedModels");
}

json_t *endpoint_serving_ids(const json_t *endpoint)
{
    json_t *ids = json_array(), *model;
    size_t i;
    json_array_foreach(json_object_get(endpoint, "deployedModels"), i, model)
        json_array_append(ids, json_object_get(model, "id"));
    return ids;
}

static bool check_share(struct txn *t, const char *endpoint, const char *id, enum split_time time,
                        struct err *err)
{
    struct deployment d;
    bool ok = deployment_find(t, endpoint, id, &d, err);
    enum deployment_phase phase = d.phase;
    deployment_fini(&d);
    if (!ok)
        err->code = ERR_INVALID_ARGUMENT;
    else if (phase == DEPLOYMENT_DRAINING)
        ok = err_set(err, ERR_FAILED_PRECONDITION, "%s is being undeployed", id);
    else if (phase == DEPLOYMENT_DEPLOYING && time == SPLIT_NOW)
        ok = err_set(err, ERR_FAILED_PRECONDITION, "%s is still being deployed", id);
    return ok || err_wrap(err, "trafficSplit");
}

bool endpoint_check_split(struct txn *t, const char *endpoint, const json_t *split,
                          enum split_time time, struct err *err)
{
    const char *id;
    json_t *share;
    json_object_foreach((json_t *)split, id, share)
        if (!check_share(t, endpoint, id, time, err))
            return false;
    return split_check(split, err);
}

void endpoint_note_split(struct txn *t, const json_t *endpoint, const json_t *split)
{
    if (!split_is_same(split, json_object_get(endpoint, "trafficSplit")))
        timeline_add(t, json_get_string(endpoint, "name"), "", EVENT_TRAFFIC, -1, "Traffic: %s.",
                     split_format(split).text);
}

void endpoint_put_split(struct txn *t, json_t *endpoint, const json_t *split)
{
    endpoint_note_split(t, endpoint, split);
    if (json_object_size(split))
        json_object_set_new(endpoint, "trafficSplit", json_deep_copy(split));
    else
        json_object_del(endpoint, "trafficSplit");
}

/* 0 if it is absent, and -1 if it is negative. */
static double timeout_seconds(const json_t *endpoint)
{
    const json_t *timeout =
        json_object_get(json_object_get(endpoint, "clientConnectionConfig"), "inferenceTimeout");
    double seconds = 0;
    return !timeout || duration_parse(json_slice(timeout), &seconds) ? seconds : -1;
}

bool endpoint_check_timeout(const json_t *endpoint, struct err *err)
{
    double seconds = timeout_seconds(endpoint);
    return (seconds >= 0 && seconds <= LONGEST_TIMEOUT_SECONDS) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "clientConnectionConfig.inferenceTimeout must be from 0 to %d s",
                   LONGEST_TIMEOUT_SECONDS);
}

unsigned endpoint_timeout_ms(const json_t *endpoint)
{
    return (unsigned)ceil(1000 * timeout_seconds(endpoint));
}

bool endpoint_store(struct txn *t, json_t *endpoint, struct err *err)
{
    endpoint_touch(t, json_get_string(endpoint, "name"));
    return resource_update(t, endpoint, err);
}

bool endpoint_set_traffic(struct txn *t, const char *name, const json_t *split, struct err *err)
{
    json_t *endpoint = resource_get(t, name, err);
    bool ok = endpoint && endpoint_check_split(t, name, split, SPLIT_NOW, err);
    if (ok)
        endpoint_put_split(t, endpoint, split);
    ok = ok && endpoint_store(t, endpoint, err);
    json_decref(endpoint);
    return ok;
}

void endpoint_touch(struct txn *t, const char *endpoint)
{
    sql_run(t, "INSERT OR REPLACE INTO endpoint_revisions (endpoint) VALUES (?)",
            sql_text(endpoint));
}

void endpoints_touch_project(struct txn *t, int64_t project)
{
    sql_run(t,
            "INSERT OR REPLACE INTO endpoint_revisions (endpoint) "
            "SELECT DISTINCT endpoint FROM deployments WHERE project = ?",
            sql_int(project));
}

bool endpoint_forget(struct txn *t, const char *endpoint, struct err *err)
{
    struct cursor c = sql_query(t,
                                "SELECT group_concat(id || ' (' || phase || ')', ', ') "
                                "FROM deployments WHERE endpoint = ? GROUP BY endpoint",
                                sql_text(endpoint));
    if (cursor_next(&c))
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the endpoint %s has deployed models; undeploy them first: %s",
                       path_name(endpoint), cursor_text(&c, 0));
    int64_t now = timestamp_now();
    sql_run(t, "DELETE FROM endpoint_revisions WHERE delete_time < ?",
            sql_int(now - REMEMBER_DELETED_US));
    sql_run(t, "INSERT OR REPLACE INTO endpoint_revisions (endpoint, delete_time) VALUES (?, ?)",
            sql_text(endpoint), sql_int(now));
    return true;
}

json_t *endpoints_touched(struct txn *t, int64_t *revision)
{
    json_t *names = json_array();
    bool is_first = *revision == 0;
    struct cursor c = sql_query(t,
                                "SELECT revision, endpoint, delete_time FROM endpoint_revisions "
                                "WHERE revision > ? ORDER BY revision",
                                sql_int(*revision));
    while (cursor_next(&c)) {
        *revision = cursor_int(&c, 0);
        if (!is_first || !cursor_int(&c, 2))
            json_array_append_new(names, json_string(cursor_text(&c, 1)));
    }
    return names;
}
