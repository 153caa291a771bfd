/* payload.h: the JSON that one of Google's components pastes together from its parameters. */
#pragma once
#include "base/json.h"

/* A new object. A string may hold a raw line feed, as the launchers allow. A parameter that was not
 * given arrives as nothing at all, or as empty, zero or false, so all such members are dropped. */
MUST_USE json_t *payload_parse(struct slice text, struct err *err);

void payload_prune(json_t *value); /* drops the same from any value */
