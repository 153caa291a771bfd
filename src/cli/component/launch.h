/* launch.h: one run of what stands in for a launcher of google-cloud-pipeline-components: its
 * arguments, the one change that it asks of the server, and its outputs.
 *
 * It is safe to repeat. The server keeps a receipt for the change (api/rpc/receipts.h), so a
 * launcher that is restarted is told of the job or operation that it began before, and waits for
 * that.
 *
 * All the JSON and text that these functions return lasts as long as the launch. */
#pragma once
#include "cli/remote.h"

struct launch {
    struct remote remote;
    json_t *arguments; /* by name, without the dashes */
    json_t *payload;   /* as payload_parse gives it; empty if there is none */
    json_t *executor_input;
    json_t *artifacts; /* the outputs so far */
    json_t *kept;
    bool is_interrupted; /* it was stopped though its step goes on, and left its work running */
};

typedef bool launcher(struct launch *l, struct err *err);

/* `words` are the launcher's arguments, and end in NULL. Close it whether or not this succeeds. */
MUST_USE bool launch_open(struct launch *l, char **words, struct err *err);
void launch_close(struct launch *l);

json_t *launch_keep(struct launch *l, json_t *value); /* takes it; accepts NULL */
PRINTF_LIKE(2) const char *launch_format(struct launch *l, const char *format, ...);

const char *launch_argument(const struct launch *l, const char *name); /* or "" */
const json_t *launch_input(const struct launch *l, const char *name);  /* an artifact, or NULL */
/* projects/P/locations/L/BELOW, by the arguments PREFIXproject and PREFIXlocation. */
const char *launch_path(struct launch *l, const char *prefix, const char *below);
void launch_label(struct launch *l, json_t *resource); /* adds the labels of its pipeline run */
const char *launch_uri(struct launch *l, const char *name); /* a resource's, as Google writes it */

/* These take a path below /v1/, and outlast a restart of the server. `body` may be NULL. */
MUST_USE json_t *launch_get(struct launch *l, const char *path, struct err *err);
MUST_USE json_t *launch_change(struct launch *l, const char *method, const char *path,
                               const json_t *body, struct err *err);

/* These take the answer of launch_change, or NULL if it failed. They write `gcp_resources`, wait,
 * and return the job or the operation if it has succeeded. If the step is cancelled, they cancel
 * it. */
MUST_USE json_t *launch_await_job(struct launch *l, const char *type, json_t *job, struct err *err);
MUST_USE json_t *launch_await_operation(struct launch *l, json_t *operation, struct err *err);

/* Sets an output artifact, and returns its metadata. */
json_t *launch_output(struct launch *l, const char *output, const char *uri);
json_t *launch_output_resource(struct launch *l, const char *output, const char *resource_name);
/* Writes an output parameter, to the file that the argument of that name gives. */
MUST_USE bool launch_write_parameter(struct launch *l, const char *name, const json_t *value,
                                     struct err *err);
MUST_USE bool launch_write_artifacts(struct launch *l, struct err *err);
