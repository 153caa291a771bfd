/* trial.h: Google's Trial and Measurement messages, in canonical form. */
#pragma once
#include "platform/control/tuning/study.h"

bool trial_is(const json_t *trial, const char *state); /* such as "ACTIVE" */
bool trial_has_ended(const json_t *trial);
void trial_set_state(json_t *trial, const char *state);

/* These end it now. The first takes `final`, and leaves the trial infeasible if a metric of the
 * study is not finite there. The second takes `reason`, which is a string. */
void trial_conclude(const struct study *s, json_t *trial, json_t *final);
void trial_rule_out(json_t *trial, json_t *reason);

/* Appends a parameter's value as a program is to read it: a category as it is, a whole number in
 * plain digits, and any other with as few digits as give it back. */
void trial_add_value(struct buf *out, const json_t *value);
/* Appends NAME=VALUE for each parameter, or metric, with a comma and a space between them. */
void trial_add_parameters(struct buf *out, const json_t *trial);
void trial_add_metrics(struct buf *out, const json_t *trial);
void measurement_add_metrics(struct buf *out, const json_t *measurement);

json_t *measurement_new(int64_t step, double elapsed_seconds);
void measurement_set(json_t *measurement, const char *metric, double value);
bool measurement_get(const json_t *measurement, const char *metric, double *value); /* if it has */
int64_t measurement_step(const json_t *measurement);
double measurement_seconds(const json_t *measurement);

/* The first of the study's metrics that it lacks, or NULL. `measurement` may be NULL. */
const char *measurement_lacks(const struct study *s, const json_t *measurement);

/* A new final measurement, or NULL if there is nothing to choose from. It is the last, or the best
 * by the first metric, and what that lacks is as it was last reported. A metric whose last value is
 * not finite keeps that value, however good it had been. */
json_t *measurements_select(const struct study *s, const json_t *in_order_of_time);

int measurements_compare(const json_t *a, const json_t *b); /* by step, and then by time */
/* A new array in that order, of at most `most` (2 or more) at even intervals. */
json_t *measurements_thin(const json_t *measurements, size_t most);
