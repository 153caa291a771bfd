/* number_scan against strtod, and number_format by reading its text back. */
#include <assert.h>
#include <math.h>

#include "base/mem.h"
#include "base/number.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    double value, back;
    const char *end = number_scan(text, text + size, &value);
    if (!end)
        return 0;

    char *copy = strndup(text, (size_t)(end - text)), *stop;
    double expected = strtod(copy, &stop);
    assert(*stop == '\0' && value == expected && !signbit(value) == !signbit(expected));
    free(copy);

    for (int digits = 1; isfinite(value) && digits <= 15; digits++) {
        struct number_text out = number_format(value, digits);
        bool parsed = number_parse((struct slice){out.text, out.size}, &back);
        assert(parsed && fabs(back - value) <= fabs(value) * pow(10, 1 - digits));
    }
    return 0;
}
