/* The JSON that a user gives `endpoints predict`. Whatever is sent on must be strict JSON, and
 * nothing may be sent from a text that is refused. */
#include <assert.h>

#include "base/json_scan.h"
#include "cli/instance_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool check_instance(void *count, struct slice instance, struct err *err)
{
    struct buf strings = BUF_WITH_LIMIT(instance.size + KIB);
    struct json_scan s = json_scan_start(instance, &strings);
    /* 1e999, which stands for Infinity, is JSON although our scanner has no value for it. */
    bool is_strict = (json_scan_skip(&s) && json_scan_finish(&s)) || strstr(s.problem, "too large");
    assert(is_strict && !memchr(instance.data, '\n', instance.size));
    buf_fini(&strings);
    ++*(size_t *)count;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int is_lines = 0; is_lines < 2; is_lines++) {
        struct buf parameters = BUF_WITH_LIMIT(GIB);
        size_t count = 0;
        struct instance_reading reading = {
            .parameters = &parameters, .visit = check_instance, .context = &count};
        struct err err;
        bool ok =
            instance_text_read((struct slice){(const char *)data, size}, is_lines, &reading, &err);
        assert(ok || count == 0);
        if (parameters.size)
            check_instance(&count, buf_slice(&parameters), &err);
        buf_fini(&parameters);
    }
    return 0;
}
