#include "storage/backoff.h"

#include <poll.h>

#include "base/clock.h"
#include "base/entropy.h"
#include "base/stop.h"

#define FIRST_PAUSE_SECONDS 0.02
#define LONGEST_PAUSE_SECONDS 2.0

bool backoff_pause(struct backoff *b)
{
    double now = clock_seconds();
    if (b->pause_seconds == 0)
        b->first_failure = now;
    double left = b->first_failure + b->patience_seconds - now;
    if (left <= 0)
        return false;
    b->pause_seconds = CLAMP(2 * b->pause_seconds, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS);

    uint8_t draw;
    entropy_fill(&draw, sizeof draw);
    double pause = b->pause_seconds * (0.5 + draw / 512.0);
    poll(&(struct pollfd){stop_descriptor(), POLLIN}, 1, 1 + (int)(MIN(pause, left) * 1000));
    return !stop_requested();
}

void backoff_reset(struct backoff *b)
{
    b->pause_seconds = 0;
}
