/* parameter.h: the values that pass between a pipeline's tasks, and how they fit an input.
 *
 * A `definition` is the IR's ParameterSpec, and a `type` is a name such as "NUMBER_INTEGER", or ""
 * for any (step/value.h). Failures are INVALID_ARGUMENT. Threads: any. */
#pragma once
#include "base/json.h"
#include "base/text.h"

#define PARAMETER_MAX_BYTES (16 * MIB) /* as JSON */

MUST_USE bool parameter_check_type(const json_t *definition, struct err *err);
json_t *parameter_default(const json_t *definition);  /* or NULL */
bool parameter_is_optional(const json_t *definition); /* for an artifact's definition too */

/* A new reference, or NULL if it cannot have that type. Anything can be written as a string, and a
 * string may spell anything. `value` may be NULL. */
json_t *parameter_convert(const json_t *value, const char *type);

/* These return a new reference to a value that has the definition's type and is among any
 * `literals`. The second converts it if need be. `definition` may be NULL. */
MUST_USE json_t *parameter_accept(const json_t *value, const json_t *definition, struct err *err);
MUST_USE json_t *parameter_adapt(const json_t *value, const json_t *definition, struct err *err);

/* These return a new reference, or NULL if there is no value to be had. */
json_t *parameter_parse(struct slice text);
json_t *parameter_of_number(double number);         /* an integer if it is whole */
json_t *parameter_of_legacy(const json_t *wrapper); /* {"intValue": "3"} and its kin */

struct shown parameter_shown(const json_t *value); /* for a message */
