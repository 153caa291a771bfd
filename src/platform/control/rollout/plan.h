/* plan.h: how a rollout is to go: its steps and its standards, and any labelled rows. */
#pragma once
#include "platform/control/rollout/finding.h"

#define PLAN_MAX_STEPS 20
#define LABELLED_MAX_ROWS 10000
#define LABELLED_MAX_BYTES (8 * MIB) /* as JSON */

/* What happens when patience runs out before the evidence is in. */
enum undecided { UNDECIDED_ROLL_BACK, UNDECIDED_WAIT, UNDECIDED_PROMOTE };
extern const char *const undecided_words[]; /* ends in NULL */

struct rollout_plan {
    unsigned steps[PLAN_MAX_STEPS]; /* rising percents of the old version's traffic */
    size_t step_count;
    double step_seconds; /* at least */
    bool is_plain;       /* nothing is judged, so what follows has no effect */

    double min_requests;     /* that the new version must have had in each step */
    double patience_seconds; /* for which a step may overrun */
    enum undecided undecided;
    double confidence;
    struct standards standards;
    bool skips[CHECK_COUNT];
};

/* `object` may be NULL, for the defaults. Fails with INVALID_ARGUMENT. */
MUST_USE bool rollout_plan_read(const json_t *object, struct rollout_plan *plan, struct err *err);
json_t *rollout_plan_to_json(const struct rollout_plan *plan);

/* Each row is an array with a value for each column, and has a label. */
struct labelled {
    json_t *columns, *rows, *labels;
};

/* The arrays belong to `object`. Fails with INVALID_ARGUMENT. */
MUST_USE bool labelled_read(const json_t *object, struct labelled *labelled, struct err *err);
