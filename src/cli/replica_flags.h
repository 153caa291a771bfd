/* replica_flags.h: the flags that `endpoints deploy` and `scale` share, and what they ask for. */
#pragma once
#include "cli/endpoint_verb.h"

extern const struct flag replica_flags[];

/* A new DeployedModel with the resources of `like`, which may be NULL, and then of the flags. A
 * bound that is not given makes way for one that is. */
json_t *replica_flags_model(const struct endpoint_options *o, json_t *like);

/* Adds to `options` those that the flags set. A null stands for the default. */
MUST_USE bool replica_flags_options(const struct endpoint_options *o, bool is_built_in,
                                    json_t *options, struct err *err);
