/* parameter.h: the values that pass between a pipeline's tasks, and their types.
 *
 * A value is JSON in canonical form (schema/schema.h), so a whole number is an integer. A null
 * counts as no value. Threads: any. */
#pragma once
#include "base/json.h"
#include "base/text.h"

#define PARAMETER_MAX_BYTES (16 * MIB) /* as JSON */

enum parameter_type {
    PARAMETER_ANY,
    PARAMETER_DOUBLE,
    PARAMETER_INTEGER,
    PARAMETER_STRING,
    PARAMETER_BOOLEAN,
    PARAMETER_LIST,
    PARAMETER_STRUCT,
};

/* Of the IR's ParameterSpec, in schema 2.1.0 or 2.0.0. Fails with INVALID_ARGUMENT. */
MUST_USE bool parameter_type_of(const json_t *definition, enum parameter_type *type,
                                struct err *err);
json_t *parameter_default(const json_t *definition);  /* or NULL */
bool parameter_is_optional(const json_t *definition); /* for an artifact's definition too */

/* Fails with INVALID_ARGUMENT unless the value has that type, and is among any `literals`. */
MUST_USE bool parameter_check(const json_t *value, const json_t *definition, struct err *err);

/* A new reference, or NULL if it cannot have that type. Anything can be written as a string, and a
 * string may spell anything. */
json_t *parameter_convert(const json_t *value, enum parameter_type type);
/* Converts a value for an input, and checks it. `definition` may be NULL. */
MUST_USE json_t *parameter_conform(const json_t *value, const json_t *definition, struct err *err);

/* These return a new reference, or NULL if there is no value to be had. */
json_t *parameter_parse(struct slice text);
json_t *parameter_of_number(double number);
json_t *parameter_of_legacy(const json_t *wrapper); /* {"intValue": "3"} and its kin */

json_t *parameter_member(const json_t *object, struct slice key); /* or NULL */
struct shown parameter_shown(const json_t *value);                /* for a message */
