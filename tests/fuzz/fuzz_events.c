/* An event file, and the same bytes as one event, since a fuzzer seldom finds a checksum. */
#include <assert.h>

#include "base/timestamp.h"
#include "platform/control/metrics/haul.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void gather(struct haul *haul, struct slice bytes)
{
    struct event event;
    int64_t again;
    if (!events_parse(bytes, &event))
        return;
    assert(timestamp_parse(slice_of(timestamp_format(event.time_us).text), &again));
    assert(again == event.time_us);
    haul_add(haul, event);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice window = {(const char *)data, size};
    struct haul haul = {0};
    gather(&haul, window);
    for (;;) {
        struct record record = events_next_record(window);
        assert((record.size == 0) == (record.kind == RECORD_UNFINISHED));
        if (record.kind == RECORD_UNFINISHED || record.kind == RECORD_TOO_LARGE)
            break;
        assert(record.size <= window.size);
        gather(&haul, record.bytes);
        window = slice_from(window, record.size);
    }
    for (size_t i = 0; i < haul.tags.count; i++)
        assert(strlen(haul.tags.items[i].data) == haul.tags.items[i].size);
    haul_fini(&haul);
    return 0;
}
