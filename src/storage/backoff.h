/* backoff.h: the pauses between tries, which double and are partly random. */
#pragma once
#include <stdbool.h>

struct backoff {
    double patience_seconds; /* from the first failure */
    double first_failure, pause_seconds;
};

#define BACKOFF(seconds) ((struct backoff){.patience_seconds = (seconds)})

/* Pauses, and says whether to try again: not once patience is spent, or after a signal. */
bool backoff_pause(struct backoff *b);
void backoff_reset(struct backoff *b); /* after progress */
