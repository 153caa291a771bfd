/* rollout.h: the verbs of `trainyard endpoints` that concern rollouts. */
#pragma once
#include "cli/command.h"
#include "cli/remote.h"

extern const struct command rollout_verb, rollouts_verb, promote_verb, abort_verb;

/* Tells of its progress until it has ended, and returns it as it then is. It waits out a restart of
 * the server. Takes `rollout`. */
MUST_USE json_t *rollout_follow(struct remote *r, json_t *rollout, struct err *err);

/* Prints it and releases it. It has failed if it has an outcome other than `hoped`. */
enum exit_status rollout_finish(json_t *rollout, bool as_json, const char *hoped);
