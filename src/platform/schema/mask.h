/* mask.h: field masks (Google's AIP-161) on messages in canonical form.
 * A mask is paths joined by commas, in either spelling; "*" is every field. A path that names no
 * field fails with INVALID_ARGUMENT. */
#pragma once
#include "platform/schema/schema.h"

/* A new message with only the fields in the mask. */
MUST_USE json_t *mask_select(const struct message_type *type, const char *mask,
                             const json_t *message, struct err *err);

/* Makes the masked fields of `stored` those of `wanted`, clearing the ones that it lacks. An empty
 * mask stands for the fields that `wanted` has. Output-only fields are left alone, and a change to
 * an immutable one fails. */
MUST_USE bool mask_update(const struct message_type *type, const char *mask, const json_t *wanted,
                          json_t *stored, struct err *err);
