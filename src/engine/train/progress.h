/* progress.h: what the training loop tells whoever is watching. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "engine/model/architecture.h"

struct progress {
    enum algorithm algorithm;
    uint64_t step, steps;
    double epoch;                 /* passes over the training rows so far */
    double fraction;              /* of the steps or of the time allowed, whichever is more */
    double loss, validation_loss; /* NaN when not known */
    double rows_per_second, seconds_left;
    bool at_check; /* an epoch or a validation has just ended */
};

struct observer {
    /* Called on the training thread: at every check, and about ten times a second between. */
    void (*update)(void *context, const struct progress *progress);
    void *context;
};
