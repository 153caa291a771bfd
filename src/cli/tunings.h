/* tunings.h: what the files of `trainyard tunings` share. */
#pragma once
#include "cli/command.h"
#include "cli/job_options.h"

#define TUNING_JOBS "hyperparameterTuningJobs"

extern const struct command tunings_command, tunings_submit_command, tunings_train_command;

/* For the two verbs that submit. */
struct tuning_options {
    struct remote_options remote;
    struct job_options job;
    json_t *parameters, *metrics; /* arrays of Google's specs, or NULL */
    size_t trials, parallel, most_failures;
    unsigned search, stopping_rule; /* each 0 unless it is given */
    bool is_noisy, selects_best;
    const char *seed;
};

extern const struct flag study_flags[];

void tuning_options_fini(struct tuning_options *o);

/* Finds the server, and the pool if one is named. Close `r` in either case. */
MUST_USE bool tuning_connect(struct remote *r, struct tuning_options *o, struct err *err);

/* Sets a job's study and counts from the flags, and judges the study as the server will. */
MUST_USE bool tuning_apply_study(json_t *job, const struct tuning_options *o, struct err *err);

/* Submits a job that has that, and returns it as a new object. Its trials run `command`, unless it
 * has a trialJobSpec. */
MUST_USE json_t *tuning_submit(struct remote *r, const struct tuning_options *o, json_t *job,
                               char **command, struct err *err);

void tuning_announce(json_t *job, bool as_json); /* for a user who does not wait for it */

/* Tells of each trial until the job ends, and returns it as it then is. A signal cancels it. */
MUST_USE json_t *tuning_attend(struct remote *r, const json_t *job, struct err *err);
/* Fails unless the job has succeeded, and has a best trial. */
MUST_USE bool tuning_check_outcome(const json_t *job, const json_t *best_trials, struct err *err);
