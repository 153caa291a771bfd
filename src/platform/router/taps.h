/* taps.h: a bounded store of sampled requests. Whoever owns one guards it. */
#pragma once
#include "platform/router/router.h"

#define TAP_MAX_BYTES (16 * MIB)

/* A zeroed one is closed and empty. */
struct tap_state {
    double fraction;
    struct kept_sample *newest;
    size_t size_bytes;
    uint64_t dropped;
};

void tap_keep(struct tap_state *tap, const struct sample *sample); /* copies it, or drops it */

/* Visits the samples, oldest first, and frees them. `visit` may be NULL. */
void tap_empty(struct tap_state *tap, void (*visit)(void *context, const struct sample *sample),
               void *context);
