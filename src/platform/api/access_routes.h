/* access_routes.h: what the routes for members, credentials and the audit log share. */
#pragma once
#include "platform/access/credentials.h"
#include "platform/api/own_api.h"

/* call_allow, for what belongs to no project. */
MUST_USE bool call_allow_site_admin(struct call *call, const char *permission, const char *resource,
                                    struct err *err);

/* When a credential that lasts `lifetime_s` from now ends; 0 for 0, which means never. */
MUST_USE bool expiry_after(uint64_t lifetime_s, int64_t *expire_time_us, struct err *err);

/* Adds a token, and returns its description with the secret as "token". */
json_t *issue_token(struct txn *t, struct credential *credential, struct err *err);
