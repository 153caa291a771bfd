/* access.h: who a caller is, and what they may do.
 *
 * A principal is a user or a service account, and holds roles in projects. A role is a set of
 * permissions with Google's names, such as aiplatform.customJobs.create. A site admin may do
 * everything everywhere. Tokens are stored only as hashes.
 *
 * Threads: any; a `struct access` never changes once made. */
#pragma once
#include "platform/db/projects.h"

struct access;

/* `roles` is that section of the configuration, and may be NULL. It must outlast the result. */
MUST_USE struct access *access_new(const json_t *roles, struct err *err);
void access_free(struct access *access); /* accepts NULL */

struct caller {
    char name[256]; /* as the audit log shows it */
    bool is_site_admin;
    int64_t principal_id, token_id;
    int64_t only_project; /* for a job's credential, the number of its project; otherwise 0 */
};

/* `token` is one of ours, or a JWT signed with a service account's key. Fails with
 * UNAUTHENTICATED. */
MUST_USE bool access_authenticate(struct txn *t, struct slice token, struct caller *caller,
                                  struct err *err);

bool access_allows(const struct access *access, struct txn *t, const struct caller *caller,
                   int64_t project_number, const char *permission);

/* Whether the caller is an admin of the site or of that project. */
bool access_is_admin(struct txn *t, const struct caller *caller, int64_t project_number);

/* The principal that a job of `caller`'s acts as: the caller, or `service_account` if that is not
 * NULL and the caller may act as it. */
MUST_USE bool access_job_identity(const struct access *access, struct txn *t,
                                  const struct caller *caller, int64_t project_number,
                                  const char *service_account, int64_t *principal_id,
                                  struct err *err);

struct token {
    char text[64];
};

/* A credential for one run of a job. It works only in that project, and never as an admin. */
MUST_USE bool access_issue_for_job(struct txn *t, int64_t principal_id, int64_t project_number,
                                   const char *job_name, int64_t expire_time_us,
                                   struct token *token, struct err *err);
void access_revoke_for_job(struct txn *t, const char *job_name); /* and all made from them */

/* Makes sure that the home's owner can get in: that the user "admin" exists as a site admin, and
 * that the file at `token_path` holds a live token of theirs. */
MUST_USE bool access_bootstrap(struct db *db, const char *token_path, struct err *err);
