/* The routes of experiments. */
#include "base/text.h"
#include "platform/api/mlflow/entities.h"
#include "platform/api/mlflow/request.h"
#include "platform/control/tracking/journal.h"

#define MAX_NAME_CHARACTERS 500
#define MAX_LOCATION_CHARACTERS 900 /* the URIs below it must fit in a path */
#define ID_FIELD                                                                                   \
    {                                                                                              \
        "experiment_id", WIRE_TEXT                                                                 \
    }

static bool check_name(struct mlflow_request *r, const char *name, int64_t own_id, struct err *err)
{
    struct tracked other;
    if (!slice_trim(slice_of(name)).size)
        return err_set(err, ERR_INVALID_ARGUMENT, "an experiment's name cannot be blank");
    return !tracked_find_experiment(&r->tracker, name, &other) || other.id == own_id ||
           err_set(err, ERR_ALREADY_EXISTS, "the experiment \"%s\" already exists%s",
                   text_shown(slice_of(name)).text,
                   other.stage == TRACKED_ACTIVE ? "" : ", though deleted; restore it");
}

static bool create(struct mlflow_request *r, struct err *err)
{
    struct tracked e = {.kind = TRACKED_EXPERIMENT,
                        .name = request_text(r, "name"),
                        .artifact_uri = request_text(r, "artifact_location"),
                        .start_ms = tracked_now_ms(),
                        .end_ms = NO_TIME};
    if (!check_name(r, e.name, 0, err) ||
        !journal_add_experiment(&r->tracker, request_region(r), &e, err))
        return false;
    request_put_tags(r, &e, request_member(r, "tags"));
    r->call->resource = e.context;
    answer_add(r, "experiment_id", json_string(e.uid));
    return true;
}

static bool get(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    if (!request_experiment(r, &e, err))
        return false;
    answer_add(r, "experiment", entity_new(r->tracker.txn, &e));
    return true;
}

static bool get_by_name(struct mlflow_request *r, struct err *err)
{
    const char *name = request_text(r, "experiment_name");
    struct tracked e;
    if (!tracked_find_experiment(&r->tracker, name, &e))
        return err_set(err, ERR_NOT_FOUND, "the project has no experiment named \"%s\"",
                       text_shown(slice_of(name)).text);
    answer_add(r, "experiment", entity_new(r->tracker.txn, &e));
    return true;
}

static bool search(struct mlflow_request *r, struct err *err)
{
    struct search *s = request_search(r, TRACKED_EXPERIMENT, "view_type", err);
    return s && request_order(r, s, err) && answer_search(r, s, "experiments", err);
}

static bool update(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    if (!request_experiment(r, &e, err))
        return false;
    e.name = request_text(r, "new_name");
    return check_name(r, e.name, e.id, err) && journal_update(&r->tracker, &e, err);
}

static bool delete_experiment(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    if (!request_any(r, TRACKED_EXPERIMENT, &e, err))
        return false;
    if (strcmp(e.uid, DEFAULT_EXPERIMENT_UID) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the default experiment cannot be deleted, as runs that name none go there");
    tracked_set_stage(&r->tracker, &e, TRACKED_DELETED);
    return true;
}

static bool restore(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    if (!request_any(r, TRACKED_EXPERIMENT, &e, err))
        return false;
    tracked_set_stage(&r->tracker, &e, TRACKED_ACTIVE);
    return true;
}

static bool set_tag(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    if (!request_experiment(r, &e, err))
        return false;
    tracked_put_text(r->tracker.txn, e.id, VALUE_TAG, request_text(r, "key"),
                     slice_of(request_text(r, "value")));
    return true;
}

static bool delete_tag(struct mlflow_request *r, struct err *err)
{
    struct tracked e;
    return request_experiment(r, &e, err) && request_delete_tag(r, &e, request_text(r, "key"), err);
}

static const struct wire_field id_alone[] = {ID_FIELD, {0}};

static const struct wire_field create_fields[] = {
    {"name", WIRE_TEXT, true, MAX_NAME_CHARACTERS},
    {"artifact_location", WIRE_TEXT, false, MAX_LOCATION_CHARACTERS},
    PAIRS_FIELD("tags", MAX_LISTED),
    {0},
};

static const struct wire_field name_fields[] = {{"experiment_name", WIRE_TEXT, true}, {0}};

static const struct wire_field search_fields[] = {
    {"filter", WIRE_TEXT},
    {"order_by", WIRE_TEXT, .most_items = CRITERIA_MAX_ORDERINGS},
    {"view_type", WIRE_CHOICE, .choices = view_types},
    PAGE_FIELDS,
    {0},
};

static const struct wire_field update_fields[] = {
    ID_FIELD, {"new_name", WIRE_TEXT, true, MAX_NAME_CHARACTERS}, {0}};

static const struct wire_field tag_fields[] = {
    ID_FIELD, {"key", WIRE_KEY, true}, {"value", WIRE_TEXT, false, MAX_VALUE_CHARACTERS}, {0}};

static const struct wire_field key_fields[] = {ID_FIELD, {"key", WIRE_TEXT, true}, {0}};

const struct mlflow_route mlflow_experiment_routes[] = {
    {"POST", "mlflow/experiments/create", MAY_CREATE, ROUTE_CHANGES, create_fields, create},
    {"GET", "mlflow/experiments/get", MAY_GET, ROUTE_READS, id_alone, get},
    {"GET", "mlflow/experiments/get-by-name", MAY_GET, ROUTE_READS, name_fields, get_by_name},
    {"GET", "mlflow/experiments/search", MAY_LIST, ROUTE_READS, search_fields, search},
    {"POST", "mlflow/experiments/search", MAY_LIST, ROUTE_READS, search_fields, search},
    {"POST", "mlflow/experiments/update", MAY_UPDATE, ROUTE_CHANGES, update_fields, update},
    {"POST", "mlflow/experiments/delete", MAY_DELETE, ROUTE_CHANGES, id_alone, delete_experiment},
    {"POST", "mlflow/experiments/restore", MAY_DELETE, ROUTE_CHANGES, id_alone, restore},
    {"POST", "mlflow/experiments/set-experiment-tag", MAY_UPDATE, ROUTE_CHANGES, tag_fields,
     set_tag},
    {"POST", "mlflow/experiments/delete-experiment-tag", MAY_UPDATE, ROUTE_CHANGES, key_fields,
     delete_tag},
    {0},
};
