/* The routes that begin, show and end an endpoint's rollouts. */
#include <inttypes.h>

#include "base/fields.h"
#include "platform/api/endpoint_routes.h"
#include "platform/control/rollout/rollout.h"

#define ROLLOUTS ENDPOINT_ROUTE "/rollouts"

/* Whichever way a rollout ends, it moves traffic and undeploys a model. */
static bool allow_change(const struct own_request *request, struct name *endpoint, struct err *err)
{
    return endpoint_route_allow(request, "aiplatform.endpoints.undeploy", endpoint, err) &&
           endpoint_route_allow(request, "aiplatform.endpoints.deploy", endpoint, err);
}

static bool find(const struct own_request *request, struct txn *t, const struct name *endpoint,
                 struct rollout *r, struct err *err)
{
    int64_t number = 0;
    return (strcmp(request->parts[3], "latest") == 0 ||
            own_read_number(request->parts[3], "a rollout's number", &number, err)) &&
           endpoint_route_check_exists(t, endpoint, err) &&
           rollout_find_on(t, endpoint->text, number, r, err);
}

static json_t *commit(struct call *call, struct txn *t, json_t *answer, struct err *err)
{
    if ((answer = own_commit(call, t, answer, err)))
        control_sync(call->platform->control);
    return answer;
}

static bool read_wish(const struct own_request *request, struct rollout_wish *wish, struct err *err)
{
    struct body {
        const char *model, *replace;
        json_t *plan, *labelled;
    } body = {0};
    static const struct field fields[] = {
        {"model", FIELD_TEXT, offsetof(struct body, model), true},
        {"replace", FIELD_TEXT, offsetof(struct body, replace)},
        {"plan", FIELD_MAP, offsetof(struct body, plan)},
        {"labelled", FIELD_MAP, offsetof(struct body, labelled)},
        {0},
    };
    struct labelled labelled;
    if (!own_read_body(request, fields, &body, err))
        return false;
    *wish = (struct rollout_wish){.model = body.model, body.replace, body.labelled};
    if (!rollout_plan_read(body.plan, &wish->plan, err))
        return err_wrap(err, "plan");
    if (body.labelled && wish->plan.is_plain)
        return err_set(err, ERR_INVALID_ARGUMENT, "a plain rollout has no use for labelled rows");
    return !body.labelled || labelled_read(body.labelled, &labelled, err) ||
           err_wrap(err, "labelled");
}

static json_t *begin(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    struct name endpoint;
    struct rollout_wish wish;
    if (!allow_change(request, &endpoint, err) || !read_wish(request, &wish, err))
        return NULL;
    wish.endpoint = endpoint.text;
    struct submitter by = {&call->project, call->platform->access, &call->caller};
    struct rollout r;
    struct txn *t = db_begin_write(call->platform->db);
    bool ok = endpoint_route_check_exists(t, &endpoint, err) &&
              rollout_begin(control_yard(call->platform->control), t, &by, &wish, &r, err);
    if (ok)
        call->detail = call_format(call, "began rollout %" PRId64 " of %s", r.number,
                                   r.sides[SIDE_NEW].version);
    return commit(call, t, ok ? rollout_describe(&r) : NULL, err);
}

static json_t *list(const struct own_request *request, struct err *err)
{
    struct name endpoint;
    if (!endpoint_route_allow(request, "aiplatform.endpoints.get", &endpoint, err))
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    json_t *answer = endpoint_route_check_exists(t, &endpoint, err)
                         ? json_pack("{so}", "rollouts", rollouts_describe(t, endpoint.text))
                         : NULL;
    return own_end_read(t, answer, err);
}

static json_t *get(const struct own_request *request, struct err *err)
{
    struct name endpoint;
    if (!endpoint_route_allow(request, "aiplatform.endpoints.get", &endpoint, err))
        return NULL;
    struct rollout r;
    struct txn *t = db_begin_read(request->call->platform->db);
    return own_end_read(t, find(request, t, &endpoint, &r, err) ? rollout_describe(&r) : NULL, err);
}

static json_t *overrule(const struct own_request *request, enum outcome outcome, const char *verb,
                        struct err *err)
{
    static const struct field none[] = {{0}};
    struct call *call = request->call;
    struct name endpoint;
    if (!allow_change(request, &endpoint, err) || !own_read_body(request, none, NULL, err))
        return NULL;
    const char *reason = call_format(call, "%s %s it by hand", call->caller.name, verb);
    struct rollout r;
    struct txn *t = db_begin_write(call->platform->db);
    bool ok = find(request, t, &endpoint, &r, err) && rollout_conclude(t, &r, outcome, reason, err);
    if (ok)
        call->detail = call_format(call, "%s rollout %" PRId64, verb, r.number);
    return commit(call, t, ok ? rollout_describe(&r) : NULL, err);
}

static json_t *promote(const struct own_request *request, struct err *err)
{
    return overrule(request, OUTCOME_PROMOTED, "promoted", err);
}

static json_t *abort_rollout(const struct own_request *request, struct err *err)
{
    return overrule(request, OUTCOME_ROLLED_BACK, "aborted", err);
}

const struct own_route rollout_routes[] = {
    {"POST", ROLLOUTS, begin, .max_body_bytes = LABELLED_MAX_BYTES + MIB},
    {"GET", ROLLOUTS, list},
    {"GET", ROLLOUTS "/*", get},
    {"POST", ROLLOUTS "/*:promote", promote},
    {"POST", ROLLOUTS "/*:abort", abort_rollout},
    {0},
};
