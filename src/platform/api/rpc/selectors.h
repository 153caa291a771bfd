/* selectors.h: filters on stored resources, whose paths name the fields of a message. */
#pragma once
#include "platform/db/filter.h"
#include "platform/schema/schema.h"

/* Parses and binds a filter for resource_list. The message is the whole document, or its `member`
 * if that is not NULL. A bare word is looked for in the display name. */
MUST_USE bool selectors_parse(struct arena *arena, const struct message_type *type,
                              const char *member, const char *text, struct filter **filter,
                              struct err *err);
