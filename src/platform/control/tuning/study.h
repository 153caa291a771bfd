/* study.h: a StudySpec, in canonical form, as the search (tune/tune.h) needs it. Tuning jobs and
 * Vizier's studies share it.
 *
 * The tree of conditional parameters is flattened, each after its parent. Two parameters may have
 * one name if no trial can have both. */
#pragma once
#include "base/arena.h"
#include "base/json.h"
#include "tune/tune.h"

#define STUDY_MAX_METRICS 16
#define STUDY_MAX_NAME_BYTES 256
#define STUDY_MAX_VALUES 1000 /* of a discrete or a categorical parameter */

/* For the field rules of a message that has a "studySpec". */
#define STUDY_SPEC_RULES                                                                           \
    {"studySpec", HONOURED, "see [tuning.md](tuning.md)"},                                         \
        {"studySpec.metrics.safetyConfig", REFUSED, "report NaN from a trial that is unsafe"},     \
    {                                                                                              \
        "studySpec.convexAutomatedStoppingSpec", REFUSED,                                          \
            "use medianAutomatedStoppingSpec or decayCurveStoppingSpec"                            \
    }

enum stopping_rule { STOPS_NEVER, STOPS_BY_MEDIAN, STOPS_BY_DECAY };

struct study_metric {
    const char *id;
    double sign; /* by which a value is multiplied, so that larger is better */
};

/* It points into the spec. */
struct study {
    struct tune_study search;                      /* without trials, and with a seed of 0 */
    const json_t *categories[TUNE_MAX_PARAMETERS]; /* for each categorical parameter, its texts */
    struct study_metric metrics[STUDY_MAX_METRICS];
    bool selects_best; /* of a trial's measurements, rather than the last */
    enum stopping_rule stopping_rule;
    bool stops_by_time;   /* the rule compares trials at equal times, rather than steps */
    const json_t *limits; /* its studyStoppingConfig; may be NULL */
    struct arena arena;
};

/* Reads the "studySpec" of a resource. Fails with INVALID_ARGUMENT, naming the field or the
 * parameter. Finish it in either case. */
MUST_USE bool study_init(struct study *s, const json_t *resource, struct err *err);
void study_fini(struct study *s);
MUST_USE bool study_check(const json_t *resource, struct err *err); /* both of those */

/* A Trial's "parameters", as a new array, which leaves out those that are inactive. */
json_t *study_parameters(const struct study *s, const double *point);

/* The reverse. What is not given is NAN. Fails with INVALID_ARGUMENT for a parameter that the study
 * lacks, is inactive or cannot have its value. */
MUST_USE bool study_point(const struct study *s, const json_t *parameters, double *point,
                          struct err *err);
bool study_point_is_whole(const struct study *s, const double *point);

/* A double in canonical form, where 0 may be absent and what is not finite is a string. */
double study_read_double(const json_t *value);
json_t *study_new_double(double value);
