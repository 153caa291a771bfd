/* The routes that report usage, and that keep a project's budgets. */
#include <stdio.h>

#include "platform/access/principals.h"
#include "platform/api/own_api.h"
#include "platform/control/cost/alerts.h"
#include "platform/control/cost/bursar.h"
#include "platform/control/cost/usage.h"
#include "platform/control/cost/webhook_store.h"

#define SEE_USAGE "trainyard.usage.get"
#define CHANGE_BUDGET "trainyard.budgets.update"
#define USUAL_ROWS 1000

static bool holds(const struct call *call, struct txn *t, int64_t project, const char *permission)
{
    return access_allows(call->platform->access, t, &call->caller, project, permission);
}

static const char *parameter(const struct call *call, const char *name, const char *usual)
{
    const char *value = parameters_get(&call->query, name);
    return value && *value ? value : usual;
}

static bool read_query(const struct call *call, int64_t now, struct usage_query *q, struct err *err)
{
    *q = (struct usage_query){.by = parameter(call, "by", "job"),
                              .most_rows = USUAL_ROWS,
                              .user = parameter(call, "user", NULL),
                              .label = parameter(call, "label", NULL),
                              .kind = parameter(call, "kind", NULL),
                              .job = parameter(call, "job", NULL)};
    const char *period = parameter(call, "period", NULL);
    const char *from = parameter(call, "from", NULL), *to = parameter(call, "to", NULL);
    if (period && (from || to))
        return err_set(err, ERR_INVALID_ARGUMENT, "give a period, or from and to, but not both");
    period = period ? period : from || to ? "total" : "month";
    struct days first, last;
    if (!days_parse(from ? from : period, now, &first, err) ||
        !days_parse(to ? to : period, now, &last, err) ||
        !own_read_number(parameter(call, "limit", NULL), "limit", &q->most_rows, err))
        return false;
    q->days = (struct days){first.first, last.end};
    if (q->most_rows < 1 || q->most_rows > USAGE_MAX_ROWS)
        return err_set(err, ERR_INVALID_ARGUMENT, "limit must be from 1 to %d", USAGE_MAX_ROWS);
    return first.first < last.end || err_set(err, ERR_INVALID_ARGUMENT, "from is later than to");
}

static json_t *new_visible_projects(const struct call *call, struct txn *t)
{
    json_t *numbers = json_array();
    struct cursor c = sql_query(t, "SELECT number FROM projects ORDER BY number");
    while (cursor_next(&c))
        if (holds(call, t, cursor_int(&c, 0), SEE_USAGE))
            json_array_append_new(numbers, json_integer(cursor_int(&c, 0)));
    return numbers;
}

/* The project "-" stands for all whose usage the caller may see. */
static json_t *report_usage(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    const char *project = request->parts[0];
    bool is_for_all = strcmp(project, "-") == 0;
    int64_t now = timestamp_now();
    struct usage_query query;
    if ((!is_for_all && !call_allow(call, slice_of(project), SEE_USAGE,
                                    call_format(call, "projects/%s/usage", project), err)) ||
        !read_query(call, now, &query, err))
        return NULL;
    struct txn *t = db_begin_read(call->platform->db);
    json_t *projects =
        is_for_all ? new_visible_projects(call, t) : json_pack("[I]", call->project.number);
    query.projects = projects;
    json_t *report = usage_report(t, &query, now, err);
    json_decref(projects);
    return own_end_read(t, report, err);
}

static bool allow(const struct own_request *request, const char *permission, const char *name,
                  struct err *err)
{
    struct call *call = request->call;
    const char *project = request->parts[0];
    return call_allow(call, slice_of(project), permission,
                      call_format(call, "projects/%s/budgets%s%s", project, *name ? "/" : "", name),
                      err);
}

/* A webhook's URL is often a credential, so it is for those who could change it. */
static json_t *describe(const struct call *call, struct txn *t, const struct budget *b)
{
    bool shows_webhook = holds(call, t, b->project.number, CHANGE_BUDGET);
    json_t *answer = budget_describe(t, b, timestamp_now());
    struct webhook hook;
    struct err why;
    if (shows_webhook && b->has_webhook) {
        bool ok = webhook_load(t, control_yard(call->platform->control), b, &hook, &why);
        json_object_set_new(answer, ok ? "webhook" : "webhookProblem",
                            json_of_slice(slice_of(ok ? hook.url : why.message)));
    }
    json_object_set_new(answer, "alerts", alerts_describe(t, b, shows_webhook));
    return answer;
}

static json_t *list(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, "trainyard.budgets.list", "", err))
        return NULL;
    json_t *budgets = json_array();
    struct txn *t = db_begin_read(call->platform->db);
    for (struct budget b = {0}; budget_next(t, call->project.number, &b);)
        json_array_append_new(budgets, budget_describe(t, &b, timestamp_now()));
    return own_end_read(t, json_pack("{so}", "budgets", budgets), err);
}

static json_t *get(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, "trainyard.budgets.get", request->parts[1], err))
        return NULL;
    struct budget b;
    struct txn *t = db_begin_read(call->platform->db);
    bool ok = budget_find(t, &call->project, request->parts[1], &b, err);
    return own_end_read(t, ok ? describe(call, t, &b) : NULL, err);
}

static bool check_change(const struct call *call, struct txn *t, const json_t *settings,
                         struct err *err)
{
    const struct yard *yard = control_yard(call->platform->control);
    const char *user = json_get_string(settings, "user");
    const char *url = json_get_string(settings, "webhook");
    struct principal principal;
    return (!*user || principal_need(t, user, call->caller.is_site_admin, call->project.number,
                                     &principal, err)) &&
           (!*url || webhook_check(yard->site.proxy, url, err));
}

/* Each new webhook gets a new secret. An empty URL leaves none. */
static bool redirect(struct txn *t, const struct yard *yard, const struct budget *b,
                     const char *url, struct webhook *hook, struct err *err)
{
    alerts_redirect(t, b);
    webhook_forget(t, b);
    hook->secret = entropy_text();
    snprintf(hook->url, sizeof hook->url, "%s", url);
    return !*url || webhook_store(t, yard, b, hook, err);
}

/* It takes effect in the same transaction, so no job slips past a budget that is spent already. */
static json_t *change(const struct own_request *request, struct txn *t, struct budget *b,
                      struct err *err)
{
    struct call *call = request->call;
    int64_t now = timestamp_now();
    const struct yard *yard = control_yard(call->platform->control);
    const char *url = json_string_value(json_object_get(request->body, "webhook"));
    struct webhook hook;
    if (!budget_change(b, request->body, err) || !check_change(call, t, request->body, err) ||
        !budget_store(t, b, now, err) || (url && !redirect(t, yard, b, url, &hook, err)))
        return NULL;
    bursar_review(t, yard, b, now, &(struct review){INT64_MAX});
    call->detail =
        call_format(call, "set %s, %s%s", budget_title(t, b).text, b->is_hard ? "hard" : "not hard",
                    url ? ", and changed its webhook" : "");
    json_t *answer = describe(call, t, b);
    if (url && *url)
        json_object_set_new(answer, "signingSecret", json_string(hook.secret.text));
    return answer;
}

static json_t *commit(struct call *call, struct txn *t, json_t *answer, struct err *err)
{
    if ((answer = own_commit(call, t, answer, err)))
        control_wake(call->platform->control);
    return answer;
}

static json_t *create(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    const char *name = json_get_string(request->body, "name");
    struct budget b;
    if (!allow(request, "trainyard.budgets.create", name, err) ||
        !budget_init(&b, &call->project, name, err))
        return NULL;
    if (!control_yard(call->platform->control)->prices.currency) {
        err_format(err, ERR_FAILED_PRECONDITION,
                   "nothing has a price here, so a budget could never be reached; add `prices` to "
                   "the server's config.yaml");
        return NULL;
    }
    struct txn *t = db_begin_write(call->platform->db);
    return commit(call, t, change(request, t, &b, err), err);
}

static json_t *update(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, CHANGE_BUDGET, request->parts[1], err))
        return NULL;
    struct budget b;
    struct txn *t = db_begin_write(call->platform->db);
    bool ok = budget_find(t, &call->project, request->parts[1], &b, err);
    return commit(call, t, ok ? change(request, t, &b, err) : NULL, err);
}

static json_t *delete_budget(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    if (!allow(request, "trainyard.budgets.delete", request->parts[1], err))
        return NULL;
    struct budget b;
    struct txn *t = db_begin_write(call->platform->db);
    bool ok = budget_find(t, &call->project, request->parts[1], &b, err);
    if (ok) {
        webhook_forget(t, &b);
        budget_remove(t, &b);
    }
    return commit(call, t, ok ? json_pack("{ss}", "name", b.name) : NULL, err);
}

const struct own_route cost_routes[] = {
    {"GET", "projects/*/usage", report_usage},
    {"POST", "projects/*/budgets", create, .is_confidential = true},
    {"GET", "projects/*/budgets", list},
    {"GET", "projects/*/budgets/*", get},
    {"PATCH", "projects/*/budgets/*", update, .is_confidential = true},
    {"DELETE", "projects/*/budgets/*", delete_budget},
    {0},
};
