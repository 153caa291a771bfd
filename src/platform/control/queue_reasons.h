/* queue_reasons.h: the scheduler's decisions in words. They name no other project, nor its jobs. */
#pragma once
#include "platform/control/census.h"
#include "platform/control/queue.h"

struct wait_reason reason_of_gang(struct census *s, const struct gang *g);
struct wait_reason reason_of_reserve(struct census *s, const struct reserve *r);

/* "it needs 8 CPUs and 30 GiB, and the project's quota is 4 CPUs" */
struct wait_reason reason_too_large(struct census *s, const struct tenant *tenant,
                                    const struct reserve *reserve, const struct amount *need,
                                    struct decision decision);

struct amount_text {
    char text[160];
};

/* Its CPUs, memory and accelerators: "4 CPUs and 15 GiB, with 1 NVIDIA_L4". */
struct amount_text amount_format(const struct policy *policy, const struct amount *a);
