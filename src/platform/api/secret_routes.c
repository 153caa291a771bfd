/* The routes of a project's secrets, its registry logins and its network. None gives a value. */
#include "base/fields.h"
#include "platform/access/isolation.h"
#include "platform/access/vault.h"
#include "platform/api/own_api.h"
#include "platform/control/yard.h"

static const char *const collections[] = {[SECRET_PLAIN] = "secrets", [SECRET_LOGIN] = "logins"};

static const struct field *const secret_fields[] = {
    [SECRET_PLAIN] =
        (const struct field[]){{"value", FIELD_TEXT, offsetof(struct secret, value), true}, {0}},
    [SECRET_LOGIN] =
        (const struct field[]){{"username", FIELD_TEXT, offsetof(struct secret, username), true},
                               {"password", FIELD_TEXT, offsetof(struct secret, value), true},
                               {0}},
};

static bool allow(const struct own_request *request, const char *permission, const char *what,
                  struct err *err)
{
    struct call *call = request->call;
    const char *project = request->parts[0], *name = request->parts[1];
    return call_allow(
        call, slice_of(project), permission,
        call_format(call, "projects/%s/%s%s%s", project, what, name ? "/" : "", name ? name : ""),
        err);
}

static struct vault vault_of(const struct call *call, struct txn *t)
{
    return (struct vault){t, control_yard(call->platform->control)->site.keys_folder,
                          &call->project};
}

static json_t *list(const struct own_request *request, struct err *err)
{
    if (!allow(request, "trainyard.secrets.list", "secrets", err))
        return NULL;
    struct vault v = vault_of(request->call, db_begin_read(request->call->platform->db));
    return own_end_read(v.txn,
                        json_pack("{so so}", "secrets", vault_list(&v, SECRET_PLAIN), "logins",
                                  vault_list(&v, SECRET_LOGIN)),
                        err);
}

static json_t *put(const struct own_request *request, enum secret_kind kind, struct err *err)
{
    struct call *call = request->call;
    struct secret secret = {kind, request->parts[1]};
    if (!secret_check_name(kind, secret.name, err) ||
        !allow(request, "trainyard.secrets.set", collections[kind], err) ||
        !own_read_body(request, secret_fields[kind], &secret, err))
        return NULL;
    struct vault v = vault_of(call, db_begin_write(call->platform->db));
    bool ok = vault_put(&v, &secret, call->caller.name, err);
    return own_commit(call, v.txn, ok ? json_pack("{ss}", "name", secret.name) : NULL, err);
}

static json_t *forget(const struct own_request *request, enum secret_kind kind, struct err *err)
{
    struct call *call = request->call;
    const char *name = request->parts[1];
    if (!secret_check_name(kind, name, err) ||
        !allow(request, "trainyard.secrets.delete", collections[kind], err))
        return NULL;
    struct vault v = vault_of(call, db_begin_write(call->platform->db));
    bool ok = vault_delete(&v, kind, name, err);
    return own_commit(call, v.txn, ok ? json_pack("{ss}", "name", name) : NULL, err);
}

static json_t *put_secret(const struct own_request *request, struct err *err)
{
    return put(request, SECRET_PLAIN, err);
}

static json_t *put_login(const struct own_request *request, struct err *err)
{
    return put(request, SECRET_LOGIN, err);
}

static json_t *delete_secret(const struct own_request *request, struct err *err)
{
    return forget(request, SECRET_PLAIN, err);
}

static json_t *delete_login(const struct own_request *request, struct err *err)
{
    return forget(request, SECRET_LOGIN, err);
}

static json_t *describe_network(const struct call *call, struct txn *t)
{
    return json_pack("{ss sb sb}", "project", call->project.id, "isolated",
                     isolation_holds(t, call->project.number), "enforceable",
                     control_yard(call->platform->control)->policy.can_isolate);
}

static json_t *get_network(const struct own_request *request, struct err *err)
{
    if (!allow(request, "resourcemanager.projects.get", "network", err))
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    return own_end_read(t, describe_network(request->call, t), err);
}

static json_t *put_network(const struct own_request *request, struct err *err)
{
    static const struct field fields[] = {{"isolated", FIELD_SWITCH, 0, true}, {0}};
    struct call *call = request->call;
    bool is_isolated = false;
    if (!allow(request, "trainyard.network.update", "network", err) ||
        !own_read_body(request, fields, &is_isolated, err))
        return NULL;
    call->detail = is_isolated ? "isolated" : "open";
    struct txn *t = db_begin_write(call->platform->db);
    isolation_set(t, call->project.number, is_isolated);
    json_t *answer = own_commit(call, t, describe_network(call, t), err);
    control_wake(call->platform->control);
    return answer;
}

const struct own_route secret_routes[] = {
    {"GET", "projects/*/secrets", list},
    {"PUT", "projects/*/secrets/*", put_secret, .is_confidential = true},
    {"DELETE", "projects/*/secrets/*", delete_secret},
    {"PUT", "projects/*/logins/*", put_login, .is_confidential = true},
    {"DELETE", "projects/*/logins/*", delete_login},
    {"GET", "projects/*/network", get_network},
    {"PUT", "projects/*/network", put_network},
    {0},
};
