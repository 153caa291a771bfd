/* access.h: who a caller is, and what they may do.
 *
 * A principal is a user or a service account, and holds roles in projects. A role is a set of
 * permissions with Google's names, such as aiplatform.customJobs.create; roles.c lists them all. A
 * site admin may do everything everywhere. Tokens are stored only as hashes.
 *
 * Invariants:
 *  1. A service account holds roles in its own project alone, so that project's admins, who can
 *     make its keys, gain nothing elsewhere.
 *  2. Only the role `admin` can change who may do what, and a confined caller never can.
 *  3. A revoked token or role stops working with that commit. Only passes.h keeps anything.
 *
 * Threads: any. */
#pragma once
#include "platform/db/projects.h"

struct access;

/* `roles` is that section of the configuration, and may be NULL. It must outlast the result. */
MUST_USE struct access *access_new(const json_t *roles, struct err *err);
void access_free(struct access *access); /* accepts NULL */

const struct roles *access_roles(const struct access *access);
struct refusals *access_refusals(const struct access *access);

/* Writes out the refusals that have only been counted so far. Call it before closing `db`. */
void access_flush(const struct access *access, struct db *db);

struct caller {
    char name[256]; /* as the audit log shows it */
    bool is_site_admin;
    int64_t principal_id, token_id;
    int64_t expire_time_us; /* of the credential; 0 for never */

    /* A job, or someone who acts as a service account, is confined to one project. */
    int64_t only_project; /* its number; otherwise 0 */
    int64_t sponsor_id;   /* who acts as the service account; otherwise 0 */
    char job[256];        /* its resource name; otherwise "" */
};

/* `token` is one of ours, or a JWT signed with a service account's key. Fails with
 * UNAUTHENTICATED. */
MUST_USE bool access_authenticate(struct txn *t, struct slice token, struct caller *caller,
                                  struct err *err);

/* An earlier caller as they stand now, for work that goes on without their token. Fails with
 * UNAUTHENTICATED if that credential has ended. */
MUST_USE bool access_recall(struct txn *t, int64_t token_id, struct caller *caller,
                            struct err *err);

/* Only a site admin holds a permission that roles.c does not list. */
bool access_allows(const struct access *access, struct txn *t, const struct caller *caller,
                   int64_t project_number, const char *permission);

/* Whether the caller is an admin of the site or of that project. */
bool access_is_admin(struct txn *t, const struct caller *caller, int64_t project_number);

/* Whom a job of `caller`'s acts as: the caller, or `service_account` if that is not NULL and the
 * caller may act as it. `identity` means something only to access_issue_for_job. */
MUST_USE bool access_job_identity(const struct access *access, struct txn *t,
                                  const struct caller *caller, int64_t project_number,
                                  const char *service_account, int64_t *identity, struct err *err);

/* Whether the creator of a job of that identity could still create it, for which they need
 * `permission`, and whether they are now a site admin. Fails with PERMISSION_DENIED. */
MUST_USE bool access_recheck_job(const struct access *access, struct txn *t, int64_t identity,
                                 int64_t project_number, const char *permission,
                                 bool *is_site_admin, struct err *err);

struct token {
    char text[64];
};

/* A credential for one run of a job. It works only in that project, and never as an admin. Fails
 * with PERMISSION_DENIED if the job's creator or its service account has been removed. */
MUST_USE bool access_issue_for_job(struct txn *t, int64_t identity, int64_t project_number,
                                   const char *job_name, int64_t expire_time_us,
                                   struct token *token, struct err *err);
void access_revoke_for_job(struct txn *t, const char *job_name); /* and all made from them */

/* Makes sure that the home's owner can get in: that the user "admin" exists as a site admin, and
 * that the file at `token_path` holds a live token of theirs. If so, it writes nothing. */
MUST_USE bool access_bootstrap(struct db *db, const char *token_path, struct err *err);
