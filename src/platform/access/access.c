#include "platform/access/access.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "platform/access/credentials.h"
#include "platform/access/principals.h"
#include "platform/access/refusals.h"
#include "platform/access/roles.h"

#define ACT_AS "iam.serviceAccounts.actAs"
#define SPONSOR_SHIFT 32 /* a job's identity is its principal's id, with its sponsor's above it */

struct access {
    struct roles *roles;
    struct refusals *refusals;
};

struct access *access_new(const json_t *roles, struct err *err)
{
    struct roles *parsed = roles_new(roles, err);
    if (!parsed)
        return NULL;
    struct access *access = NEW(struct access);
    *access = (struct access){parsed, refusals_new()};
    return access;
}

void access_free(struct access *access)
{
    if (!access)
        return;
    roles_free(access->roles);
    refusals_free(access->refusals);
    free(access);
}

const struct roles *access_roles(const struct access *access)
{
    return access->roles;
}

struct refusals *access_refusals(const struct access *access)
{
    return access->refusals;
}

void access_flush(const struct access *access, struct db *db)
{
    refusals_save(access->refusals, db);
}

bool access_authenticate(struct txn *t, struct slice token, struct caller *caller, struct err *err)
{
    if (!slice_starts_with(token, SLICE("ey"))) /* how base64 starts a JSON object */
        return credential_check_token(t, token, caller, err);
    struct jwt jwt;
    bool ok = jwt_read(&jwt, token, err) &&
              (jwt_purpose(&jwt) == JWT_FOR_ACCESS ||
               err_set(err, ERR_UNAUTHENTICATED, "the JWT asks for an ID token, not for access")) &&
              credential_check_jwt(t, &jwt, caller, err);
    jwt_fini(&jwt);
    return ok;
}

/* A site admin counts as an admin of every project. */
static struct cursor query_roles(struct txn *t, int64_t principal_id, int64_t project_number)
{
    return sql_query(t,
                     "SELECT role FROM bindings WHERE principal = ?1 AND project = ?2 UNION ALL "
                     "SELECT 'admin' FROM principals WHERE id = ?1 AND is_site_admin",
                     sql_int(principal_id), sql_int(project_number));
}

static bool holds(const struct access *access, struct txn *t, int64_t principal_id,
                  int64_t project_number, const char *permission)
{
    for (struct cursor c = query_roles(t, principal_id, project_number); cursor_next(&c);)
        if (roles_grant(access->roles, cursor_text(&c, 0), permission))
            return true;
    return false;
}

bool access_allows(const struct access *access, struct txn *t, const struct caller *caller,
                   int64_t project_number, const char *permission)
{
    if (caller->is_site_admin)
        return true;
    if (caller->only_project && (caller->only_project != project_number ||
                                 strcmp(permission_least_role(permission), "admin") == 0))
        return false;
    if (caller->sponsor_id && !holds(access, t, caller->sponsor_id, project_number, ACT_AS))
        return false;
    return holds(access, t, caller->principal_id, project_number, permission);
}

bool access_is_admin(struct txn *t, const struct caller *caller, int64_t project_number)
{
    if (caller->is_site_admin || caller->only_project)
        return caller->is_site_admin;
    for (struct cursor c = query_roles(t, caller->principal_id, project_number); cursor_next(&c);)
        if (strcmp(cursor_text(&c, 0), "admin") == 0)
            return true;
    return false;
}

/* Scripts name Compute Engine's default account to mean no account in particular. */
static bool names_an_account(const char *service_account)
{
    return service_account && *service_account &&
           !slice_ends_with(slice_of(service_account),
                            SLICE("-compute@developer.gserviceaccount.com"));
}

bool access_job_identity(const struct access *access, struct txn *t, const struct caller *caller,
                         int64_t project_number, const char *service_account, int64_t *identity,
                         struct err *err)
{
    *identity = caller->sponsor_id << SPONSOR_SHIFT | caller->principal_id;
    if (!names_an_account(service_account) || strcmp(service_account, caller->name) == 0)
        return true;
    struct shown shown = text_shown(slice_of(service_account));
    if (!access_allows(access, t, caller, project_number, ACT_AS))
        return err_set(err, ERR_PERMISSION_DENIED, "%s lacks the permission " ACT_AS " for %s",
                       caller->name, shown.text);
    struct principal account;
    if (!principal_find(t, service_account, &account) || account.project_number != project_number)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the job's project has no service account \"%s\"; name none, or add one "
                       "with `trainyard users add NAME --service-account --role editor`",
                       shown.text);
    int64_t sponsor_id = caller->sponsor_id ? caller->sponsor_id : caller->principal_id;
    *identity = sponsor_id << SPONSOR_SHIFT | account.id;
    return true;
}

/* Whoever may act as a service account could create the job as themselves, or as the account. */
bool access_recheck_job(const struct access *access, struct txn *t, int64_t identity,
                        int64_t project_number, const char *permission, bool *is_site_admin,
                        struct err *err)
{
    int64_t actor_id = identity & UINT32_MAX, sponsor_id = identity >> SPONSOR_SHIFT;
    struct principal creator;
    if (!principal_find_by_id(t, sponsor_id ? sponsor_id : actor_id, &creator))
        return err_set(err, ERR_PERMISSION_DENIED, "the job's creator has been removed");
    *is_site_admin = creator.is_site_admin;
    const char *lacking = NULL;
    if (!holds(access, t, creator.id, project_number, permission) &&
        !holds(access, t, actor_id, project_number, permission))
        lacking = permission;
    else if (sponsor_id && !holds(access, t, sponsor_id, project_number, ACT_AS))
        lacking = ACT_AS;
    return !lacking ||
           err_set(err, ERR_PERMISSION_DENIED,
                   "the job's creator, %s, no longer has the permission %s", creator.name, lacking);
}

bool access_issue_for_job(struct txn *t, int64_t identity, int64_t project_number,
                          const char *job_name, int64_t expire_time_us, struct token *token,
                          struct err *err)
{
    struct credential credential = {.kind = CREDENTIAL_JOB,
                                    .principal_id = identity & UINT32_MAX,
                                    .sponsor_id = identity >> SPONSOR_SHIFT,
                                    .only_project = project_number,
                                    .expire_time_us = expire_time_us,
                                    .note = job_name};
    struct principal found;
    if (!principal_find_by_id(t, credential.principal_id, &found) ||
        (credential.sponsor_id && !principal_find_by_id(t, credential.sponsor_id, &found)))
        return err_set(err, ERR_PERMISSION_DENIED,
                       "the job's creator or its service account has been removed");
    return credential_add_token(t, &credential, token, err);
}
