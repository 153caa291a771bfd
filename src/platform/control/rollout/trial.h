/* trial.h: a canary's course through its steps, from the evidence and the time to the next move.
 *
 * It is kept in memory alone. After a restart the step begins again, and is judged on what is seen
 * from then on. It reads no clock and no router, so it can be simulated. */
#pragma once
#include "platform/control/rollout/judge.h"
#include "platform/control/rollout/plan.h"

/* Zeroed, it is ready to use. */
struct trial {
    struct judge judge;
    size_t step;
    double step_began;
};

enum move { MOVE_STAY, MOVE_ADVANCE, MOVE_PROMOTE, MOVE_ROLL_BACK };

double trial_look_seconds(const struct rollout_plan *plan); /* between two looks */

/* `step` counts from 1. The caller has set the findings on spread and accuracy, and this sets the
 * rest. It gives the reason for a verdict, or for overrunning the step. */
enum move trial_look(struct trial *trial, const struct rollout_plan *plan, size_t step, double now,
                     const struct model_traffic traffic[SIDES],
                     struct finding findings[CHECK_COUNT], struct buf *reason);

/* A reason is one line, and then "CHECK: FIGURES" for each finding behind it. This gives that for
 * those that stand so: UNKNOWN, SUSPECT or WORSE. */
void trial_blame(const struct finding findings[CHECK_COUNT], enum standing standing,
                 struct buf *reason);
