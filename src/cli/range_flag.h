/* range_flag.h: a parameter's values, as they are written on the command line.
 *
 *     rate=0.0001..0.1:log    layers=1..4    batch=32,64,128    loss=hinge,huber
 * hidden="64,32","16"
 */
#pragma once
#include "base/json.h"

/* A new ParameterSpec in canonical form. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *range_flag_parse(const char *text, struct err *err);

/* A flag's `parse`, which adds one to an array, a json_t * that starts as NULL. */
bool flag_parse_range(void *field, const char *text, struct err *err);

void range_flag_describe(const json_t *spec,
                         struct buf *out); /* such as: whole numbers from 1 to 4 */
