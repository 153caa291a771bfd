/* shadow.h: a thread that samples an endpoint's requests, gets both versions' answers to each new
 * one, and compares the spread of their predictions.
 *
 * It is no chore because it lasts as long as a trial, and would keep uploads waiting.
 *
 * Threads: the control loop only. */
#pragma once
#include "platform/control/rollout/record.h"
#include "platform/router/router.h"

struct shadow;

/* Copies `r`. */
MUST_USE struct shadow *shadow_start(struct router *router, const struct rollout *r,
                                     struct err *err);
struct finding shadow_finding(struct shadow *s);

/* Asks it to stop, and says whether it has. It may first have to hear from a replica. */
bool shadow_stop(struct shadow *s);
void shadow_free(struct shadow *s); /* stops it and waits; accepts NULL */
