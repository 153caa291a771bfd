#include "platform/api/impersonation.h"

#include "base/fields.h"
#include "base/timestamp.h"
#include "platform/access/credentials.h"
#include "platform/access/principals.h"
#include "platform/api/own_api.h"

#define ACCOUNTS "/v1/projects/-/serviceAccounts/"
#define METHOD ":generateAccessToken"
#define MAX_BODY_BYTES (64 * KIB)
#define MAX_LIFETIME_S 3600

struct loan {
    const char *lifetime;
    json_t *scope, *delegates;
};

bool impersonation_claims(const struct request_head *head)
{
    struct slice path = slice_of(head->path);
    return strcmp(head->method, "POST") == 0 && slice_take_prefix(&path, SLICE(ACCOUNTS)) &&
           slice_ends_with(path, SLICE(METHOD));
}

static bool read_expiry(struct slice text, int64_t *expire_time_us, struct err *err)
{
    static const struct field fields[] = {
        {"lifetime", FIELD_TEXT, offsetof(struct loan, lifetime)},
        {"scope", FIELD_TEXTS, offsetof(struct loan, scope)},
        {"delegates", FIELD_TEXTS, offsetof(struct loan, delegates)},
        {0},
    };
    struct loan loan = {0};
    double seconds = MAX_LIFETIME_S;
    json_t *body = json_loadb(text.data, text.size, 0, NULL);
    bool ok = (body || err_set(err, ERR_INVALID_ARGUMENT, "the body is not JSON")) &&
              fields_read(body, fields, &loan, err);
    if (ok && json_array_size(loan.delegates))
        ok = err_set(err, ERR_UNIMPLEMENTED, "delegates are not supported; name the account alone");
    if (ok && loan.lifetime &&
        (!duration_parse(slice_of(loan.lifetime), &seconds) || seconds > MAX_LIFETIME_S))
        ok =
            err_set(err, ERR_INVALID_ARGUMENT, "lifetime must be a time up to %ds", MAX_LIFETIME_S);
    json_decref(body);
    *expire_time_us = ok ? timestamp_now() + (int64_t)(seconds * SECOND_US) : 0;
    return ok;
}

/* SQLite cannot delete a line of parents that is a thousand long, so none may grow. */
static bool check_not_borrowed(struct call *call, struct err *err)
{
    if (!call->caller.only_project || *call->caller.job)
        return true;
    err_format(err, ERR_PERMISSION_DENIED, "a borrowed credential cannot borrow another");
    return call_refuse(call, err);
}

/* The token is confined as a job's is, since whoever may borrow it could start such a job. */
static json_t *lend(struct call *call, struct txn *t, const char *name, int64_t expire_time_us,
                    struct err *err)
{
    const struct caller *caller = &call->caller;
    struct principal account;
    if (!principal_need(t, name, false, call->project.number, &account, err))
        return NULL;
    struct token token;
    struct credential credential = {
        .kind = CREDENTIAL_BORROWED,
        .principal_id = account.id,
        .sponsor_id = caller->sponsor_id ? caller->sponsor_id : caller->principal_id,
        .parent = caller,
        .only_project = account.project_number,
        .expire_time_us = expire_time_us,
        .note = caller->name,
    };
    if (!credential_add_token(t, &credential, &token, err))
        return NULL;
    call->detail = call_format(call, "borrowed token %lld", (long long)credential.id);
    /* Google's clients read no decimals here. */
    const char *expiry =
        call_format(call, "%.19sZ", timestamp_format(credential.expire_time_us).text);
    return json_pack("{ss ss}", "accessToken", token.text, "expireTime", expiry);
}

static json_t *generate_access_token(struct call *call, struct slice body, struct err *err)
{
    struct slice path = slice_from(slice_of(call->head->path), strlen(ACCOUNTS));
    slice_take_suffix(&path, SLICE(METHOD));
    const char *name = url_decode(call->arena, path);
    struct slice project = slice_of(name ? name : "");
    slice_take_until(&project, '@');
    if (!slice_take_suffix(&project, SLICE(SERVICE_ACCOUNT_DOMAIN))) {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "name the service account as NAME@PROJECT" SERVICE_ACCOUNT_DOMAIN);
        return NULL;
    }
    int64_t expire_time_us;
    const char *resource = call_format(call, "members/%s", name);
    if (!call_allow(call, project, "iam.serviceAccounts.actAs", resource, err) ||
        !check_not_borrowed(call, err) || !read_expiry(body, &expire_time_us, err))
        return NULL;
    struct txn *t = db_begin_write(call->platform->db);
    return own_commit(call, t, lend(call, t, name, expire_time_us, err), err);
}

static void respond(void *context, struct slice body)
{
    struct call *call = context;
    struct err err;
    own_respond(call->exchange, generate_access_token(call, body, &err), &err);
}

void impersonation_serve(struct call *call)
{
    struct err err;
    if (call_authenticate(call, &err))
        exchange_collect(call->exchange, MAX_BODY_BYTES, respond, call);
    else
        exchange_fail(call->exchange, &err);
}
