/* limits.h: when a whole study is to stop, by its studyStoppingConfig. It reads no clock. */
#pragma once
#include "platform/control/tuning/study.h"

#define NEVER_US INT64_MAX

struct allowance {
    const char *reached; /* the field that says to stop; or NULL */
    bool stops_running;  /* trials under way are to be stopped too */
    size_t room;         /* for how many more trials; 0 once a limit is reached */
    int64_t review_us;   /* when time alone may change this; or NEVER_US */
};

MUST_USE bool limits_check(const struct study *s, struct err *err);

/* `resource` is the study's or the job's, and `trials` an array of all that it has. */
struct allowance limits_judge(const struct study *s, const json_t *resource, const json_t *trials,
                              int64_t now_us);
