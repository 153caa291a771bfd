/* operators.h: what the operators and functions of expression.h do to values.
 *
 * Each borrows its operands, and returns a new reference, or NULL with INVALID_ARGUMENT. */
#pragma once
#include "base/json.h"

typedef json_t *unary_operator(json_t *a, struct err *err);
typedef json_t *binary_operator(json_t *a, json_t *b, struct err *err);

unary_operator operator_truth, operator_not, operator_negate;
binary_operator operator_index, operator_field;

unary_operator *operator_function(struct slice name); /* or NULL */

struct comparison {
    const char *token;
    binary_operator *apply;
};

/* No token comes after its own prefix. It ends in one without a token. */
extern const struct comparison operator_comparisons[];
