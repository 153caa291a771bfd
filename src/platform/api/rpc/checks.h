/* checks.h: what Google asks of every request and resource. Failures are INVALID_ARGUMENT. */
#pragma once
#include "platform/schema/schema.h"

#define DISPLAY_NAME_MAX_CHARACTERS 128
#define LABEL_MAX_CHARACTERS 64
#define LABEL_MAX_COUNT 64

/* The message's own required fields. Those further in are for its kind to judge, as Google does not
 * enforce all that it has marked. */
MUST_USE bool check_required(const struct message_type *type, const json_t *message,
                             struct err *err);

/* That, its display name and its labels. */
MUST_USE bool check_resource(const struct message_type *type, const json_t *resource,
                             struct err *err);
