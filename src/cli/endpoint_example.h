/* endpoint_example.h: a command that asks an endpoint for a prediction, for the user to copy. */
#pragma once
#include "cli/remote.h"

/* Appends one line of shell, which holds no secret. Returns whether it has an instance of its own:
 * a warm-up request, or a typical row for a model of ours. If not, it reads EXAMPLE_FILE. */
bool endpoint_example(struct remote *r, const json_t *endpoint, const json_t *deployment,
                      struct buf *out);

#define EXAMPLE_FILE "request.json"
