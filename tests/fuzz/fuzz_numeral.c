/* One cell as a number. The survey reads cells before it knows the decimal mark, so the mark must
 * change nothing but the value of a doubtful one. */
#include <math.h>
#include <stdlib.h>

#include "engine/data/read/numeral.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct numeral point = numeral_of_text(text, MARK_POINT);
    struct numeral comma = numeral_of_text(text, MARK_COMMA);
    if (point.kind != comma.kind || point.proves != comma.proves ||
        point.doubtful != comma.doubtful)
        abort();
    if (point.kind != NUMERAL_NUMBER)
        return 0;
    bool in_range = fabs(point.value) <= NUMERAL_LARGEST && fabs(comma.value) <= NUMERAL_LARGEST;
    if (!in_range || (!point.doubtful && point.value != comma.value))
        abort();
    return 0;
}
