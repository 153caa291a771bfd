/* The pull scanner against jansson. Its lenient mode must accept all that the strict one does. */
#include <assert.h>
#include <stdint.h>

#include "base/json_scan.h"
#include "support/json_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool accepts(struct slice text, bool lenient)
{
    struct buf strings = BUF_WITH_LIMIT(text.size);
    struct json_scan s = json_scan_start(text, &strings);
    s.lenient = lenient;
    bool ok = json_scan_skip(&s) && json_scan_finish(&s);
    assert(s.at >= s.begin && s.at <= s.end);
    buf_fini(&strings);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    const char *disagreement = json_oracle_disagreement(text);
    bool strictly = accepts(text, false), leniently = accepts(text, true);
    assert(!disagreement && (leniently || !strictly));
    return 0;
}
