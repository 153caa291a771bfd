/* value.h: the values of KFP parameters: their types, and their spelling as text. */
#pragma once
#include "base/json.h"

#define VALUE_MAX_DEPTH 24 /* of lists and objects; protobuf's clients read little more */

/* NUMBER_INTEGER, STRING and so on, from a parameter's definition; or "" if it has none. */
const char *value_type_of(const json_t *definition);

/* A new reference to the value as that type has it: an integer is a JSON integer, and a double a
 * real. Fails with INVALID_ARGUMENT if it is of another type. */
MUST_USE json_t *value_conform(const json_t *value, const char *type, struct err *err);

/* A new copy in which every whole number under 2^53 is an integer, as resources have them. */
json_t *value_tidy(const json_t *value);

/* Compact JSON, with each real in the fewest digits that give it back. */
void value_add_json(struct buf *out, const json_t *value);
void value_add_text(struct buf *out, const json_t *value); /* the same, but a string is bare */

/* JSON as Python writes it: a bare NaN or Infinity becomes a string. A BOM is passed over. */
MUST_USE json_t *value_parse_json(struct slice text, struct err *err);
/* What a program wrote to a parameter's file. A string is taken byte for byte. */
MUST_USE json_t *value_parse(struct slice text, const char *type, struct err *err);
