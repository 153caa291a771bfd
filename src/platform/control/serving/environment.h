/* environment.h: how the packages that serve a model differ from those that trained it. */
#pragma once
#include "base/json.h"

/* Each is an object of names and versions, in which Python itself counts as "python". Names match
 * as package indexes match them. Returns a new array of {"package", "training", "serving"}, with
 * null for one that is absent: first those that have other versions, then those that serving lacks,
 * then those that only it has. The last are left out unless training's list has Python, as a job's
 * has: one that a person wrote names only what matters. Returns NULL if either side is unknown. */
json_t *environment_compare(const json_t *training, const json_t *serving);

/* Appends sentences that name each of the differences. */
void environment_describe(const json_t *differences, struct buf *out);
