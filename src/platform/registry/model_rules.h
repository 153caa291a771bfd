/* model_rules.h: what a Model may ask for. Failures are INVALID_ARGUMENT. */
#pragma once
#include "platform/schema/rules.h"

#define MODEL_EXPORT_FORMAT "custom-trained"
#define MODEL_ID_MAX_BYTES 63

extern const struct field_rule model_rules[];

/* For a Model in canonical form, to which those rules have been applied. */
MUST_USE bool model_check(json_t *model, struct err *err);

MUST_USE bool model_check_id(struct slice id, struct err *err);
MUST_USE bool model_check_alias(struct slice alias, struct err *err);
