/* course.h: how far a run has come, and how well. With the recipe and the learner's tensors, this
 * is all that a checkpoint holds. */
#pragma once
#include "base/json.h"

struct course {
    uint64_t step, best_step;
    double best_loss;                       /* infinite before the first validation */
    double last_gain_loss;                  /* the validation loss when it last made progress */
    uint64_t stale_checks;                  /* validations since then */
    double rate_factor;                     /* what plateaus have left of the learning rate */
    double first_loss, loss_sum, loss_rows; /* in training; the sums are since the last check */
    double seconds, seconds_allowed;        /* the second is infinite without a time limit */
};

struct course course_begin(double seconds_allowed);

/* Records a validation at the current step, and returns whether its loss is the best so far. */
bool course_judge(struct course *c, double loss, bool cuts_rate_on_plateau);

/* Every number comes back with the same bits. */
json_t *course_to_json(const struct course *c);
MUST_USE bool course_from_json(struct course *c, const json_t *json, struct err *err);
