/* Projects, as Resource Manager has them, and their locations. */
#include <inttypes.h>

#include "platform/api/own_api.h"
#include "platform/api/rpc/paging.h"
#include "platform/db/resources.h"

#define USUAL_LOCATION "us-central1" /* the SDK's default */

static json_t *get_project(struct rpc *rpc, struct err *err)
{
    if (!name_allow_project(rpc, rpc_string(rpc, "name"), err))
        return NULL;
    const struct project *project = &rpc->call->project;
    const char *number = call_format(rpc->call, "%" PRId64, project->number);
    if (slice_starts_with(slice_of(rpc->call->head->path), SLICE("/v1/")))
        return json_pack("{ss ss ss ss}", "projectNumber", number, "projectId", project->id,
                         "lifecycleState", "ACTIVE", "name", project->id);
    return json_pack("{ss+ ss ss ss}", "name", "projects/", number, "projectId", project->id,
                     "state", "ACTIVE", "displayName", project->id);
}

static json_t *location_of(const struct project *project, const char *id)
{
    return json_pack("{so ss}", "name",
                     json_sprintf("projects/%" PRId64 "/locations/%s", project->number, id),
                     "locationId", id);
}

static json_t *get_location(struct rpc *rpc, struct err *err)
{
    struct name name;
    return name_allow(rpc, rpc_string(rpc, "name"), "", ONE_REGION, &name, err)
               ? location_of(&rpc->call->project, name.location)
               : NULL;
}

/* The least of the ids, and of the usual one, that comes after `last`. NULL if there is none. */
static const char *next_location(const json_t *ids, const char *last)
{
    const char *least = strcmp(USUAL_LOCATION, last) > 0 ? USUAL_LOCATION : NULL;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (strcmp(id, last) > 0 && (!least || strcmp(id, least) < 0))
            least = id;
    }
    return least;
}

static json_t *list_locations(struct rpc *rpc, struct err *err)
{
    const struct project *project = &rpc->call->project;
    struct paging paging;
    if (!name_allow_project(rpc, rpc_string(rpc, "name"), err) ||
        !paging_start(&paging, rpc, project->id, PAGE_DEFAULT_COUNT, err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *ids = own_end_read(t, resource_locations(t, project->number), err);
    bool ok = ids != NULL;

    struct page *page = &paging.page;
    page->items = json_array();
    const char *last = json_is_string(paging.after) ? json_string_value(paging.after) : "";
    for (const char *id; !page->next && (id = next_location(ids, last)); last = id) {
        if (json_array_size(page->items) == paging.max_count)
            page->next = json_string(last);
        else
            json_array_append_new(page->items, location_of(project, id));
    }
    json_decref(ids);
    return paging_finish(&paging, ok);
}

static const struct field_rule rules[] = {
    {"name", HONOURED},
    {"pageSize", HONOURED},
    {"pageToken", HONOURED},
    {NULL},
};

static const struct rpc_method project_methods[] = {
    {"google.cloud.resourcemanager.v3.Projects/GetProject", "resourcemanager.projects.get",
     get_project, rules, "Also as `GET /v1/projects/P`, for `gcloud projects describe`."},
    {NULL},
};

static const struct rpc_method location_methods[] = {
    {"google.cloud.location.Locations/GetLocation", "aiplatform.locations.get", get_location, rules,
     "Every name is a location."},
    {"google.cloud.location.Locations/ListLocations", "aiplatform.locations.list", list_locations,
     rules, "Those that the project has used, and `" USUAL_LOCATION "`."},
    {NULL},
};

const struct rpc_service project_service = {"Projects", project_methods};
const struct rpc_service location_service = {"Locations", location_methods};
