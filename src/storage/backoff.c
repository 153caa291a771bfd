#include "storage/backoff.h"

#include <poll.h>

#include "base/clock.h"
#include "base/entropy.h"
#include "base/stop.h"

#define FIRST_PAUSE_SECONDS 0.02
#define LONGEST_PAUSE_SECONDS 2.0

static bool sleep_while_wanted(const struct backoff *b, double seconds)
{
    double end = clock_seconds() + seconds;
    do {
        double now = clock_seconds(), left = CLAMP(end - now, 0, 0.1);
        poll(&(struct pollfd){stop_descriptor(), POLLIN}, 1, 1 + (int)(left * 1000));
        if (stop_requested() || (b->is_abandoned && *b->is_abandoned))
            return false;
    } while (clock_seconds() < end);
    return true;
}

bool backoff_pause(struct backoff *b)
{
    double now = clock_seconds();
    if (b->pause_seconds == 0)
        b->first_failure = now;
    double left = b->first_failure + b->patience_seconds - now;
    if (left <= 0)
        return false;
    double longest = b->longest_seconds > 0 ? b->longest_seconds : LONGEST_PAUSE_SECONDS;
    b->pause_seconds = CLAMP(2 * b->pause_seconds, FIRST_PAUSE_SECONDS, longest);

    uint8_t draw;
    entropy_fill(&draw, sizeof draw);
    double pause = b->pause_seconds * (0.5 + draw / 512.0);
    return sleep_while_wanted(b, MIN(MAX(pause, b->asked_seconds), left));
}

void backoff_reset(struct backoff *b)
{
    b->pause_seconds = 0;
}
