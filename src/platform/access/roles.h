/* roles.h: every permission, and the roles that hold them: viewer, editor, admin and the site's.
 * A `struct roles` never changes once made. */
#pragma once
#include "base/json.h"

struct roles;

/* `section` maps each of the site's roles to its permissions, in which * stands for any text. It
 * may be NULL, and must outlast the result. Fails with INVALID_ARGUMENT. */
MUST_USE struct roles *roles_new(const json_t *section, struct err *err);
void roles_free(struct roles *roles); /* accepts NULL */

/* Fails with INVALID_ARGUMENT and the nearest match. */
MUST_USE bool roles_check_name(const struct roles *roles, const char *role, struct err *err);

/* A role that has left the configuration grants nothing. */
bool roles_grant(const struct roles *roles, const char *role, const char *permission);

/* The weakest built-in role that holds it. Only `admin` ever holds one that needs `admin`. */
const char *permission_least_role(const char *permission);

json_t *roles_describe(const struct roles *roles); /* a new array of {name, permissions} */
