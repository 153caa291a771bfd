/* job_run.h: the run of Vertex Experiments that a CustomJob belongs to.
 *
 * Threads: any, inside a transaction that writes. */
#pragma once
#include "platform/db/db.h"

/* Checks the experiment and the run that a job names, and puts those names in their stored form.
 * One that is a bare word is left for the job to read. It writes nothing, and fails with NOT_FOUND
 * or INVALID_ARGUMENT. */
MUST_USE bool job_run_check(struct txn *t, json_t *job, struct err *err);

/* Lists a job that has passed in its run, which it makes if the job names only an experiment. */
MUST_USE bool job_run_begin(struct txn *t, json_t *job, struct err *err);

/* Gives a run that was made for the job the execution's `state`. */
void job_run_end(struct txn *t, const json_t *job, const char *state);
