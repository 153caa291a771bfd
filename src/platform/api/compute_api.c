/* Compute Engine's regions, which is where gcloud looks for quotas. A project's are the same in
 * every region. Nothing else of that API is here. */
#include <ctype.h>

#include "platform/api/apis.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/names.h"
#include "platform/control/quota.h"
#include "platform/control/yard.h"
#include "platform/db/resources.h"

#define PREFIX "/compute/v1/"
#define USUAL_REGION "us-central1"
#define NO_LIMIT (-1.0)

/* NVIDIA_TESLA_T4 is NVIDIA_T4_GPUS there, and cpus is CPUS. */
static json_t *new_metric_name(struct call *call, const char *name)
{
    struct slice model = slice_of(name);
    if (slice_take_prefix(&model, SLICE("NVIDIA_"))) {
        slice_take_prefix(&model, SLICE("TESLA_"));
        return json_sprintf("NVIDIA_%s_GPUS", model.data);
    }
    char *upper = (char *)call_format(call, "%s", name);
    for (char *c = upper; *c; c++)
        *c = (char)toupper(*c);
    return json_string(upper);
}

static json_t *new_quotas(struct call *call, struct txn *t)
{
    json_t *ours = quota_describe(t, control_yard(call->platform->control), &call->project);
    json_t *theirs = json_array();
    for (size_t i = 0; i < json_array_size(ours); i++) {
        const json_t *quota = json_array_get(ours, i), *limit = json_object_get(quota, "limit");
        json_array_append_new(
            theirs,
            json_pack("{so sf sf}", "metric", new_metric_name(call, json_get_string(quota, "name")),
                      "limit", json_is_number(limit) ? json_number_value(limit) : NO_LIMIT, "usage",
                      json_get_number(quota, "use")));
    }
    json_decref(ours);
    return theirs;
}

static json_t *new_region(struct call *call, const char *name, json_t *quotas)
{
    const char *link = call_format(
        call, "https://www.googleapis.com" PREFIX "projects/%s/regions/%s", call->project.id, name);
    return json_pack("{ss ss ss ss sO ss}", "kind", "compute#region", "name", name, "description",
                     name, "status", "UP", "quotas", quotas, "selfLink", link);
}

static bool allow(const struct own_request *request, const char *permission, struct err *err)
{
    const char *resource = call_format(request->call, "projects/%s/regions", request->parts[0]);
    return call_allow(request->call, slice_of(request->parts[0]), permission, resource, err);
}

static json_t *get_region(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, "compute.regions.get", err) ||
        !(name_check_id(slice_of(request->parts[1]), err) || err_wrap(err, "the region")))
        return NULL;
    struct txn *t = db_begin_read(call->platform->db);
    json_t *quotas = new_quotas(call, t), *region = new_region(call, request->parts[1], quotas);
    json_decref(quotas);
    return own_end_read(t, region, err);
}

/* The usual one, and those in which the project has something. */
static json_t *list_regions(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, "compute.regions.list", err))
        return NULL;
    struct txn *t = db_begin_read(call->platform->db);
    json_t *quotas = new_quotas(call, t), *names = resource_locations(t, call->project.number);
    json_t *items = json_pack("[o]", new_region(call, USUAL_REGION, quotas));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (strcmp(name, USUAL_REGION) != 0)
            json_array_append_new(items, new_region(call, name, quotas));
    }
    json_decref(names);
    json_decref(quotas);
    return own_end_read(t, json_pack("{ss so}", "kind", "compute#regionList", "items", items), err);
}

static const struct own_route routes[] = {
    {"GET", "projects/*/regions/*", get_region},
    {"GET", "projects/*/regions", list_regions},
    {0},
};

static const struct own_route *const families[] = {routes, NULL};

bool compute_api_claims(const struct request_head *head)
{
    return slice_starts_with(slice_of(head->path), SLICE("/compute/"));
}

void compute_api_serve(struct call *call)
{
    struct err err;
    if (strstr(call->head->path, "/regions")) {
        own_api_dispatch(call, PREFIX, families);
        return;
    }
    err_format(&err, ERR_UNIMPLEMENTED,
               "of Compute Engine, Trainyard provides only regions, for their quotas; to let "
               "clients reach Google's, list compute.googleapis.com under proxy.pass_through in "
               "the server's config.yaml");
    exchange_fail(call->exchange, &err);
}
