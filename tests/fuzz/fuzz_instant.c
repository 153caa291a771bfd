/* Any text is a finite time or is none, and RFC 3339 means the same as it does to timestamp.h. */
#include <assert.h>
#include <math.h>

#include "base/timestamp.h"
#include "engine/data/read/instant.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    double seconds;
    int64_t time_us;
    bool is_time = instant_parse(text, (enum date_order)(size % ORDER_COUNT), &seconds);
    assert(!is_time || isfinite(seconds));
    if (timestamp_parse(text, &time_us))
        assert(is_time && fabs(seconds - (double)time_us / SECOND_US) < 0.001);
    return 0;
}
