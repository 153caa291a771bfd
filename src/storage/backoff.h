/* backoff.h: the pauses between tries, which double and are partly random. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

struct backoff {
    double patience_seconds;         /* from the first failure */
    double longest_seconds;          /* of a pause; 0 means 2 */
    const atomic_bool *is_abandoned; /* once set, it ends a pause; may be NULL */
    double asked_seconds;            /* the least that the server wants of the next pause */
    double first_failure, pause_seconds;
    bool has_remarked; /* for the caller */
};

#define BACKOFF(seconds) ((struct backoff){.patience_seconds = (seconds)})

/* Pauses, and says whether to try again: not once patience is spent, or after a signal. */
bool backoff_pause(struct backoff *b);
void backoff_reset(struct backoff *b); /* after progress */
