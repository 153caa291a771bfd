/* Cloud Logging's entries:list. */
#include "platform/api/rpc/paging.h"
#include "platform/db/logs_search.h"

#define MAX_PROJECTS 100 /* as Google has it */
#define DEFAULT_COUNT 50

/* Logging's REST API still takes projectIds, which its descriptors have dropped. */
static void modernise(json_t *body)
{
    const json_t *ids = json_object_get(body, "projectIds");
    const char *key = json_object_get(body, "resource_names") ? "resource_names" : "resourceNames";
    if (!json_is_array(ids))
        return;
    if (!json_object_get(body, key))
        json_object_set_new(body, key, json_array());
    for (size_t i = 0; i < json_array_size(ids); i++)
        json_array_append_new(json_object_get(body, key),
                              json_sprintf("projects/%s", json_slice(json_array_get(ids, i)).data));
    json_object_del(body, "projectIds");
}

static bool read_order(const char *text, bool *is_newest_first, struct err *err)
{
    struct slice direction = slice_trim(slice_of(text));
    struct slice field = slice_take_until(&direction, ' ');
    direction = slice_trim(direction);
    *is_newest_first = slice_is_word(direction, "desc");
    return field.size == 0 ||
           (slice_is_word(field, "timestamp") &&
            (*is_newest_first || direction.size == 0 || slice_is_word(direction, "asc"))) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "orderBy must be \"timestamp asc\" or \"timestamp desc\"");
}

/* `scope` becomes the projects' ids. */
static bool allow_projects(struct rpc *rpc, struct log_search *search, const char **scope,
                           struct err *err)
{
    const json_t *names = json_object_get(rpc->request, "resourceNames");
    size_t count = json_array_size(names);
    if (count > MAX_PROJECTS)
        return err_set(err, ERR_INVALID_ARGUMENT, "resourceNames has %zu, and the limit is %d",
                       count, MAX_PROJECTS);
    struct project *projects = arena_alloc(rpc->call->arena, count * sizeof *projects);
    *scope = "";
    for (size_t i = 0; i < count; i++) {
        if (!name_allow_project(rpc, json_string_value(json_array_get(names, i)), err))
            return false;
        projects[i] = rpc->call->project;
        *scope = call_format(rpc->call, "%s %s", *scope, projects[i].id);
    }
    search->projects = projects;
    search->project_count = count;
    return true;
}

static json_t *list_entries(struct rpc *rpc, struct err *err)
{
    struct log_search search = {.filter = rpc_string(rpc, "filter"), .max_bytes = PAGE_MAX_BYTES};
    const char *scope;
    struct paging paging;
    if (!allow_projects(rpc, &search, &scope, err) ||
        !read_order(rpc_string(rpc, "orderBy"), &search.is_newest_first, err) ||
        !paging_start(&paging, rpc, scope, DEFAULT_COUNT, err))
        return NULL;
    search.after = paging.after;
    search.max_count = paging.max_count;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    return paging_finish(&paging, db_end(t, logs_search(t, &search, &paging.page, err), err));
}

static const struct field_rule rules[] = {
    {"resourceNames", HONOURED}, {"filter", HONOURED},    {"orderBy", HONOURED},
    {"pageSize", HONOURED},      {"pageToken", HONOURED}, {NULL},
};

static const struct rpc_method methods[] = {
    {"google.logging.v2.LoggingServiceV2/ListLogEntries", "logging.logEntries.list", list_entries,
     rules, "Jobs' output. `resourceNames` are projects, and over REST `projectIds` works too.",
     modernise},
    {NULL},
};

const struct rpc_service logging_service = {"Cloud Logging", methods};
