/* space.h: the parameters that a study may vary.
 *
 * A point is one double for each parameter: a number as it is, a category as its index, and NAN for
 * a parameter that its condition leaves out. */
#pragma once
#include <stddef.h>

#include "base/err.h"

#define TUNE_MAX_PARAMETERS 256
#define TUNE_MAX_INTEGER 0x1p53 /* beyond it, a double cannot hold them all */

enum tune_type { TUNE_DOUBLE, TUNE_INTEGER, TUNE_DISCRETE, TUNE_CATEGORICAL };

/* A log scale gives every decade the same weight. The reverse one does so down from the top. */
enum tune_scale { TUNE_LINEAR, TUNE_LOG, TUNE_REVERSE_LOG };

struct tune_parameter {
    const char *name; /* for messages */
    enum tune_type type;
    enum tune_scale scale; /* not of a category */
    double low, high;      /* of a double or an integer; both are included */
    const double *values;  /* of a discrete one, ascending */
    size_t value_count;    /* of those, or of categories */
    bool has_default;      /* where the bandit's first trial lies, instead of the middle */
    double default_value;
    bool is_pinned; /* every suggestion has this value, though a trial need not */
    double pinned_value;

    /* With any `parent_values`, it exists only where the parameter at index `parent`, which comes
     * before it, has one of them. */
    size_t parent;
    const double *parent_values;
    size_t parent_value_count;
};

struct tune_space {
    const struct tune_parameter *parameters;
    size_t count;
};

/* Fails with INVALID_ARGUMENT, naming the parameter. Everything else takes a checked space. */
MUST_USE bool tune_space_check(const struct tune_space *space, struct err *err);

/* Whether a parameter can take that value. */
bool tune_parameter_holds(const struct tune_parameter *parameter, double value);
/* Whether it exists at `point`, of which only the values before it are read. */
bool tune_parameter_is_active(const struct tune_parameter *parameter, const double *point);
