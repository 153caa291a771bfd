/* mask.h: field masks (Google's AIP-161) on messages in canonical form.
 * A mask is paths joined by commas, in either spelling; "*" is every field. A path that names no
 * field fails with INVALID_ARGUMENT.
 *
 * A path may go on into a map or a Struct by a key, between backticks if it has a dot or a comma.
 * Clients respell keys along with names, so one that is not there as written is tried in the other
 * spelling. When selecting, a path may also go through every element of a list or a map, by "*". */
#pragma once
#include "platform/schema/schema.h"

#define MASK_MAX_PATHS 1000

/* A new message with only the fields in the mask; with all of them, if it is empty. */
MUST_USE json_t *mask_select(const struct message_type *type, const char *mask,
                             const json_t *message, struct err *err);

/* Makes the masked fields of `stored` those of `wanted`, clearing the ones that it lacks. An empty
 * mask stands for the fields that `wanted` has. Output-only fields are left alone, and a change to
 * an immutable one fails. After a failure `stored` is as it was. */
MUST_USE bool mask_update(const struct message_type *type, const char *mask, const json_t *wanted,
                          json_t *stored, struct err *err);
