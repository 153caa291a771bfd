/* Whatever parses has ticks, which come in order and are found from either side. */
#include <assert.h>

#include "base/checksum.h"
#include "platform/control/schedule/cron.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cron cron;
    struct err err;
    if (cron_parse((struct slice){(const char *)data, size}, &cron, &err)) {
        int64_t time = 1700000000 + (int64_t)(checksum_of(data, size) >> 32);
        int64_t first = cron_next(&cron, time), second = cron_next(&cron, first);
        assert(time < first && first < second && second < CRON_NEVER);
        assert(cron_next(&cron, first - 1) == first);
        assert(cron_last(&cron, first, second - 1) == first);
        assert(cron_last(&cron, first, second) == second);
    }
    cron_fini(&cron);
    return 0;
}
