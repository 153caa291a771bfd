/* run_client.h: finds experiments, and what is to be compared as records (run_record.h). */
#pragma once
#include "cli/remote.h"

/* Set the first three and zero the rest. */
struct run_client {
    struct remote *remote;
    const char *filter;  /* in MLflow's grammar, on the runs of an experiment; may be NULL */
    size_t most;         /* of an experiment's runs, newest first */
    json_t *experiments; /* MLflow's messages, newest first */
    json_t *records;

    json_t *seen;
    size_t matches; /* of the word in hand */
};

/* Reads the experiments. Close it whether or not this succeeds. */
MUST_USE bool run_client_open(struct run_client *c, struct err *err);
void run_client_close(struct run_client *c);

/* Adds the records that a word stands for. It is the first of: an experiment's name or id, or a
 * pipeline's name; a run's name, or its id or the start of that; a tuning job or a study, for its
 * trials; a job, with the runs that it logged. Fails with NOT_FOUND and the nearest match. */
MUST_USE bool run_client_add(struct run_client *c, const char *word, struct err *err);
MUST_USE bool run_client_add_all(struct run_client *c, struct err *err); /* of every experiment */

/* remote_ask, at a path below MLflow's api/2.0/mlflow/. */
MUST_USE json_t *run_client_ask(struct run_client *c, const char *method, json_t *body,
                                const char *path, struct err *err);
