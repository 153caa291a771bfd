/* trial_job.h: the CustomJob that runs one trial of a tuning job, from its start to its outcome.
 * Threads: any, inside a write transaction. */
#pragma once
#include "platform/control/tuning/record.h"

#define TUNING_LABEL "trainyard-tuning"
#define TRIAL_LABEL "trainyard-trial"

/* A new CustomJob with a name. Its spec is the tuning job's, with the trial's arguments, id and
 * folder. */
json_t *trial_job_new(const json_t *tuning, size_t id, const json_t *parameters);

/* Adds a trial. A failure leaves nothing of it behind. */
MUST_USE bool trial_job_start(const struct yard *yard, struct txn *t, struct tuning *u,
                              json_t *parameters, struct err *err);

/* Does nothing unless the trial is ACTIVE. `reason` is a clause, for the logs. */
MUST_USE bool trial_job_stop(struct txn *t, const struct tuning *u, json_t *trial,
                             const char *reason, struct err *err);

/* Brings up to date the trials whose jobs have moved. */
void trial_jobs_follow(struct txn *t, struct tuning *u);

/* A new array of what a trial that is under way has reported so far. Reading will do. */
json_t *trial_job_reports(struct txn *t, const json_t *trial);
size_t trial_job_most_measurements(const json_t *tuning); /* that each of its trials shows */
