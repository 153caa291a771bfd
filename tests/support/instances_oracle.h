/* instances_oracle.h: holds the direct scanner of requests to a slow reading through jansson's
 * trees, for a property test and a fuzzer alike. */
#pragma once
#include "engine/model/instances.h"

struct instances_verdict {
    bool answered;
    const char *disagreement; /* NULL if both refuse the request, or both give the same answer */
};

/* The scanner must be one over `predictor`. */
struct instances_verdict instances_oracle_judge(struct instance_scanner *scanner,
                                                struct predictor *predictor, struct slice request);
