/* The input is a TZif file. Each era holds the time that it was asked for. */
#include <assert.h>

#include "platform/control/schedule/cron.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err;
    struct zone *zone = zone_parse((struct slice){(const char *)data, size}, &err);
    for (int64_t time = 1, turns = 0; zone && time < CRON_NEVER && turns < 8; turns++) {
        struct era era = zone_era_at(zone, time);
        assert(era.start <= time && time < era.end);
        time = era.end;
    }
    zone_close(zone);
    return 0;
}
