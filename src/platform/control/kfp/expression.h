/* expression.h: the part of the Common Expression Language that KFP's compilers write.
 *
 *     int(inputs.parameter_values['n']) > 3 && !(inputs.parameter_values['coin'] == 'heads')
 *     parseJson(string_value)["rate"]
 *
 * It has literals, names, `.field`, `[index]`, `!`, `-`, the six comparisons, `&&`, `||`, and the
 * functions int, double, string, size and parseJson. Values are JSON.
 *
 * Unlike CEL, it compares a number or a truth with a string by what the string spells. The compiler
 * takes a field of a loop's item for a string, and so writes `item.depth > 5` as `... > '5'`.
 *
 * Failures are INVALID_ARGUMENT, and give the column. Threads: any. */
#pragma once
#include "base/json.h"

#define EXPRESSION_MAX_BYTES (64 * KIB)
#define EXPRESSION_MAX_DEPTH 32

/* A task's condition, which sees `parameters`. */
MUST_USE bool expression_test(const char *text, const json_t *parameters, bool *holds,
                              struct err *err);
/* An input's selector, which sees `value`. Returns a new reference. */
MUST_USE json_t *expression_select(const char *text, const json_t *value, struct err *err);

/* These find what would be wrong whatever the values. The keys of `names` are the parameters'. */
MUST_USE bool expression_check_test(const char *text, const json_t *names, struct err *err);
MUST_USE bool expression_check_select(const char *text, struct err *err);
