#include "platform/control/expansion.h"

void expansion_apply(struct slice text, const json_t *variables, struct buf *out)
{
    bool may_close = true; /* so that a run of "$(" is searched only once */
    while (text.size && !out->failed) {
        const char *dollar = memchr(text.data, '$', text.size), *end = text.data + text.size;
        if (!dollar || dollar + 1 == end) {
            buf_add(out, text);
            return;
        }
        buf_add(out, slice_between(text.data, dollar));
        const char *close = NULL;
        if (dollar[1] == '(' && may_close)
            may_close = (close = memchr(dollar, ')', (size_t)(end - dollar)));

        const char *next = close ? close + 1 : dollar + 2;
        const json_t *value =
            close ? json_object_getn(variables, dollar + 2, (size_t)(close - dollar - 2)) : NULL;
        buf_add(out, value              ? json_slice(value)
                     : dollar[1] == '$' ? SLICE("$")
                                        : slice_between(dollar, next));
        text = slice_between(next, end);
    }
}
