/* autoscaler.h: how many replicas a deployed model should have. It is arithmetic only.
 *
 * Load is averaged over windows of `up_seconds`. One high window adds replicas, but only a whole
 * `down_seconds` of low ones takes any away, and between high and low lies a band in which nothing
 * happens. If replicas that went are soon needed again, the next ones are kept twice as long.
 *
 * Invariants:
 *  1. `wanted` lies between the minimum and the maximum.
 *  2. It is 0 only after `idle_seconds` in which nothing was busy, and not while a request waits.
 */
#pragma once
#include <stdbool.h>

struct scaling_rules {
    unsigned min, max;
    unsigned initial;    /* that a request wakes; 0 is as 1 */
    double cpu_target;   /* as a fraction of one replica's CPUs */
    double queue_target; /* requests under way or waiting, for each replica */
    double rate_target;  /* requests a minute, for each replica; 0 if there is none */
    double up_seconds, down_seconds, idle_seconds;
    double awake_seconds; /* the least, once it has been woken */
    bool needs_proof;     /* that it loads, which takes a replica whatever the minimum */
};

/* Means over a window, for all the replicas together. */
struct load {
    double cpu;        /* 1 is all the CPUs of one replica */
    double requests;   /* under way or waiting */
    unsigned ready;    /* replicas, at its end */
    unsigned room;     /* for more replicas */
    const char *limit; /* what leaves no room, if that is known */
    double rate;       /* requests a minute, with those that were turned away */
};

/* Times are seconds on any one clock. */
struct autoscaler {
    unsigned wanted;
    char reason[300]; /* for the last change */

    double window_end, last_busy, awake_until;
    double low_since, low_peak; /* of the run of low windows; the first is NAN outside one */
    double last_down;
    unsigned patience; /* multiplies down_seconds */
    bool lacks_room;
};

void autoscaler_init(struct autoscaler *a, unsigned replicas, double now);

/* These two return whether there is a new `reason`. */

/* Keeps to the limits, wakes the model, and lets it sleep. It is busy while a request waits or is
 * under way, or a replica loads. Call it whenever anything may have changed. */
bool autoscaler_review(struct autoscaler *a, const struct scaling_rules *rules, bool is_busy,
                       double last_request, double now);
/* Call it once `window_end` has come. */
bool autoscaler_close_window(struct autoscaler *a, const struct scaling_rules *rules,
                             const struct load *load, double now);

/* When to call one of them in any case; INFINITY if only a request could change anything. */
double autoscaler_due(const struct autoscaler *a, const struct scaling_rules *rules);
