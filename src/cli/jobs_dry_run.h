/* jobs_dry_run.h: `trainyard jobs submit --dry-run`. */
#pragma once
#include "cli/remote.h"

/* Prints what would become of the job, which it releases. Fails if it would be refused. */
MUST_USE bool jobs_dry_run(struct remote *r, const char *parent, json_t *job, bool as_json,
                           struct err *err);
