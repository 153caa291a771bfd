#include "platform/control/rollout/trial.h"

#include "base/number.h"

#define LOOKS_IN_A_STEP 30
#define SHORTEST_LOOK_SECONDS 0.04
#define LONGEST_LOOK_SECONDS 2.0
#define SETTLING_SHARE 0.25 /* of each step */

double trial_look_seconds(const struct rollout_plan *plan)
{
    return CLAMP(plan->step_seconds / LOOKS_IN_A_STEP, SHORTEST_LOOK_SECONDS, LONGEST_LOOK_SECONDS);
}

/* A bit for each standing. */
#define AS(standing) (1U << (standing))

static void name_checks(const struct finding findings[CHECK_COUNT], enum standing standing,
                        struct buf *reason)
{
    const char *before = " on ";
    for (enum check check = 0; check < CHECK_COUNT; check++) {
        if (findings[check].standing == standing) {
            buf_printf(reason, "%s%s", before, check_name(check));
            before = ", ";
        }
    }
}

static void cite(const struct finding findings[CHECK_COUNT], unsigned standings, struct buf *reason)
{
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if ((AS(findings[check].standing) & standings) && *findings[check].text)
            buf_printf(reason, "\n%s: %s", check_name(check), findings[check].text);
}

void trial_blame(const struct finding findings[CHECK_COUNT], enum standing standing,
                 struct buf *reason)
{
    buf_printf(reason, standing == STANDING_WORSE     ? "the new version is worse"
                       : standing == STANDING_SUSPECT ? "the new version may be worse"
                                                      : "there is too little evidence");
    name_checks(findings, standing, reason);
    cite(findings, AS(standing), reason);
}

static bool has_suspect(const struct finding findings[CHECK_COUNT])
{
    return judge_verdict(findings, false) != VERDICT_PASS;
}

static void explain_delay(const struct rollout_plan *plan, uint64_t requests,
                          const struct finding findings[CHECK_COUNT], struct buf *reason)
{
    if ((double)requests < plan->min_requests) {
        buf_printf(reason,
                   "there is too little traffic to judge: the new version has had %s of the %s "
                   "requests that a step needs",
                   number_with_commas(requests).text,
                   number_with_commas((uint64_t)plan->min_requests).text);
        return;
    }
    trial_blame(findings, has_suspect(findings) ? STANDING_SUSPECT : STANDING_UNKNOWN, reason);
}

static enum move lose_patience(const struct rollout_plan *plan, bool is_last,
                               const struct finding findings[CHECK_COUNT], struct buf *reason)
{
    if (plan->undecided == UNDECIDED_WAIT)
        return MOVE_STAY;
    /* Leave to promote without evidence is no leave to promote against it. */
    if (plan->undecided == UNDECIDED_ROLL_BACK || has_suspect(findings))
        return MOVE_ROLL_BACK;
    buf_printf(reason, "\nthe plan says to go on all the same");
    return is_last ? MOVE_PROMOTE : MOVE_ADVANCE;
}

static enum move decide(const struct trial *trial, const struct rollout_plan *plan, double elapsed,
                        const struct finding findings[CHECK_COUNT], struct buf *reason)
{
    bool is_last = trial->step == plan->step_count;
    enum verdict verdict = judge_verdict(findings, is_last);
    if (verdict == VERDICT_FAIL) {
        trial_blame(findings, STANDING_WORSE, reason);
        return MOVE_ROLL_BACK;
    }
    if (elapsed < plan->step_seconds)
        return MOVE_STAY;
    uint64_t requests = trial->judge.step.requests[SIDE_NEW];
    if (verdict == VERDICT_PASS && (double)requests >= plan->min_requests) {
        buf_printf(reason, "no check found the new version worse");
        cite(findings, AS(STANDING_GOOD) | AS(STANDING_UNCHECKED), reason);
        return is_last ? MOVE_PROMOTE : MOVE_ADVANCE;
    }
    explain_delay(plan, requests, findings, reason);
    return elapsed < plan->step_seconds + plan->patience_seconds
               ? MOVE_STAY
               : lose_patience(plan, is_last, findings, reason);
}

enum move trial_look(struct trial *trial, const struct rollout_plan *plan, size_t step, double now,
                     const struct model_traffic traffic[SIDES],
                     struct finding findings[CHECK_COUNT], struct buf *reason)
{
    if (step != trial->step) {
        trial->step = step;
        trial->step_began = now;
        judge_begin_step(&trial->judge);
    }
    double elapsed = now - trial->step_began;
    if (plan->is_plain) {
        if (elapsed < plan->step_seconds)
            return MOVE_STAY;
        buf_printf(reason, "it went through its steps, and was not to be judged");
        return step == plan->step_count ? MOVE_PROMOTE : MOVE_ADVANCE;
    }
    judge_observe(&trial->judge, &plan->standards, traffic,
                  elapsed <= SETTLING_SHARE * plan->step_seconds);
    judge_traffic(&trial->judge, &plan->standards, findings);
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (plan->skips[check])
            findings[check] = finding_of(STANDING_UNCHECKED, "skipped");
    return decide(trial, plan, elapsed, findings, reason);
}
