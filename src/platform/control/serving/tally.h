/* tally.h: a deployed model's requests over some time, counted in a form that can be added up.
 *
 * A tally is a JSON object of counts, less those that are 0: "answered", "badRequests", "failed",
 * "turnedAway", "retried" and "merged" as in model_traffic, and "microseconds" of latency in all.
 * Its "latency" maps each bucket's upper bound, in microseconds, to its count. So a stored one does
 * not depend on the router's buckets. */
#pragma once
#include "platform/router/router.h"

/* A new tally of what has been counted since `before`, or NULL if that is nothing. */
json_t *tally_since(const struct model_traffic *now, const struct model_traffic *before);

void tally_add(json_t *sum, const json_t *tally);

/* A new object with every count, "requests" for all of them, "latency" as its mean and percentiles
 * in seconds, and "histogram". A percentile is the upper bound of its bucket. */
json_t *tally_present(const json_t *tally);
