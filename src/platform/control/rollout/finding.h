/* finding.h: what one check has to say of a canary, and the standards that it is held to.
 *
 * A check measures a harm, such as the rise in the share of failed requests, and bounds it:
 *
 *     WORSE    the lower bound is above the tolerance
 *     SUSPECT  the estimate is, but the lower bound is not
 *     GOOD     the estimate is within the tolerance, and the upper bound within twice that
 *
 * So a harm within the tolerance is rolled back, and one of twice the tolerance is promoted, only
 * by a stated small chance. Between the two, either may happen. */
#pragma once
#include "base/json.h"
#include "platform/control/rollout/bounds.h"

enum side { SIDE_OLD, SIDE_NEW, SIDES };

enum check {
    CHECK_ERRORS,
    CHECK_REFUSALS,
    CHECK_LATENCY,
    CHECK_TAIL,
    CHECK_SPREAD,
    CHECK_ACCURACY,
    CHECK_COUNT,
};

enum standing {
    STANDING_UNCHECKED, /* it was not asked for, or does not apply */
    STANDING_UNKNOWN,   /* there is too little evidence */
    STANDING_GOOD,
    STANDING_SUSPECT,
    STANDING_WORSE,
};

struct finding {
    enum standing standing;
    char text[400]; /* the figures, as a clause */
};

struct standards {
    double errors;        /* a rise in the share of requests that fail */
    double latency_ratio; /* the new version may take this many times as long, */
    double latency_ms;    /* and this much more */
    double spread;        /* a shift of the predictions, as a share of their own spread */
    double accuracy;      /* a fall in the share of right answers */
    double rmse;          /* a rise in that, as a share of it */

    /* The chance of each wrong WORSE, and of each wrong GOOD. */
    double alarm_risk, pass_risk;
};

const char *check_name(enum check check);

/* `surely` is the harm's lower bound at the alarm risk, and `at_most` its upper at the other. */
enum standing standing_of(double surely, double estimate, double at_most, double tolerance);

PRINTF_LIKE(2) struct finding finding_of(enum standing standing, const char *format, ...);

/* As {NAME: {"standing", "text"}}, without those that have nothing to say. */
json_t *findings_to_json(const struct finding findings[CHECK_COUNT]);
void findings_from_json(const json_t *json, struct finding findings[CHECK_COUNT]);
