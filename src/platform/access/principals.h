/* principals.h: users and service accounts, and the roles that they hold in projects.
 * These calls keep the invariants of access.h, but do not ask who is calling. */
#pragma once
#include "platform/db/projects.h"

#define SERVICE_ACCOUNT_DOMAIN ".iam.gserviceaccount.com"

struct principal {
    int64_t id;
    char name[160];         /* a service account's is ID@PROJECT.iam.gserviceaccount.com */
    int64_t project_number; /* a service account's; 0 for a user */
    bool is_site_admin;
};

bool principal_find(struct txn *t, const char *name, struct principal *principal);
bool principal_find_by_id(struct txn *t, int64_t id, struct principal *principal);
/* principal_find, failing with NOT_FOUND. The nearest match that it offers is any name for a site
 * admin, and otherwise a member of that project. */
MUST_USE bool principal_need(struct txn *t, const char *name, bool for_site_admin,
                             int64_t project_number, struct principal *principal, struct err *err);

/* These fail with INVALID_ARGUMENT or ALREADY_EXISTS. */
MUST_USE bool principal_add_user(struct txn *t, const char *name, bool is_site_admin,
                                 struct principal *user, struct err *err);
MUST_USE bool principal_add_service_account(struct txn *t, const struct project *project,
                                            const char *id, struct principal *account,
                                            struct err *err);

/* These fail with FAILED_PRECONDITION rather than leave the site without an admin. Removal takes
 * the principal's roles and credentials along, and those of the jobs that they started. */
MUST_USE bool principal_set_site_admin(struct txn *t, struct principal *user, bool is_site_admin,
                                       struct err *err);
MUST_USE bool principal_remove(struct txn *t, const struct principal *principal, struct err *err);

/* Repeating it changes nothing. The role is not checked. */
MUST_USE bool binding_add(struct txn *t, const struct principal *member,
                          const struct project *project, const char *role, struct err *err);
MUST_USE bool binding_remove(struct txn *t, const struct principal *member,
                             const struct project *project, const char *role, struct err *err);

/* New JSON, in the shapes of docs/access.md. */
json_t *principal_describe(struct txn *t, const struct principal *principal);
json_t *principals_list(struct txn *t, int64_t project_number); /* 0 for the users */
json_t *bindings_list(struct txn *t, int64_t project_number);
