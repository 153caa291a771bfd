/* judge.h: compares the traffic of two versions, and decides what becomes of a canary.
 *
 * It reads no clock and no router: the caller hands it their figures. */
#pragma once
#include "platform/control/rollout/finding.h"
#include "platform/router/router.h"

#define LATENCY_CHECKS 2 /* the median and the tail */

struct latency_tally {
    uint64_t windows, slow_windows;
    uint64_t histogram[SIDES][LATENCY_BUCKETS];
};

struct traffic_tally {
    uint64_t requests[SIDES], errors[SIDES], refusals[SIDES];
    struct latency_tally latency[LATENCY_CHECKS];
};

/* Zeroed, it is ready to use. The step has a tally of its own, so that a version that gives way
 * under its larger share cannot hide behind its good start. */
struct judge {
    struct traffic_tally step, whole;
    uint64_t open_windows[LATENCY_CHECKS][SIDES][LATENCY_BUCKETS];
    struct model_traffic last[SIDES];
    bool has_last;
};

/* Takes the router's running counts. While `is_settling`, latency and requests that were turned
 * away are left out, for the sake of a cold replica and of the autoscaler. */
void judge_observe(struct judge *judge, const struct standards *standards,
                   const struct model_traffic now[SIDES], bool is_settling);
void judge_begin_step(struct judge *judge);

/* Sets the findings from CHECK_ERRORS to CHECK_TAIL. */
void judge_traffic(const struct judge *judge, const struct standards *standards,
                   struct finding findings[CHECK_COUNT]);

enum verdict { VERDICT_WAIT, VERDICT_PASS, VERDICT_FAIL };

/* One that is WORSE fails it, and one that is SUSPECT holds it up. An UNKNOWN one does so only in
 * the last step, since until then a larger share is the way to learn more. */
enum verdict judge_verdict(const struct finding findings[CHECK_COUNT], bool is_last_step);

/* The alarm risk for each bound that keeps all of a rollout's bounds together within `risk`. */
double judge_share_risk(double risk, size_t step_count);
