#include "platform/api/storage/ranges.h"

#include "base/text.h"

bool whole_number_parse(struct slice text, int64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9' || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text.data[i] - '0', value))
            return false;
    return text.size > 0;
}

enum range_kind range_parse(struct slice header, int64_t size, struct byte_range *range)
{
    *range = (struct byte_range){0, size};
    if (!slice_is_word(slice_trim(slice_take_until(&header, '=')), "bytes") ||
        !memchr(header.data, '-', header.size))
        return RANGE_WHOLE;
    struct slice from = slice_trim(slice_take_until(&header, '-')), to = slice_trim(header);
    int64_t first, last = INT64_MAX;
    if (from.size == 0) {
        int64_t suffix;
        if (!whole_number_parse(to, &suffix))
            return RANGE_WHOLE;
        if (suffix && size == 0)
            return RANGE_WHOLE; /* which is all of the nothing that there is */
        first = size - MIN(suffix, size);
    } else if (!whole_number_parse(from, &first) || (to.size && !whole_number_parse(to, &last)) ||
               last < first) {
        return RANGE_WHOLE;
    }
    if (first >= size)
        return RANGE_UNSATISFIABLE;
    *range = (struct byte_range){first, MIN(last, size - 1) - first + 1};
    return RANGE_PART;
}

static bool read_number_or_star(struct slice text, int64_t *value)
{
    *value = RANGE_UNKNOWN;
    return slice_equal(text, SLICE("*")) || whole_number_parse(text, value);
}

static bool read_content_range(struct slice text, struct content_range *range)
{
    if (!slice_is_word(slice_take_until(&text, ' '), "bytes"))
        return false;
    struct slice span = slice_trim(slice_take_until(&text, '/'));
    range->bytes = (struct byte_range){RANGE_UNKNOWN, 0};
    if (!read_number_or_star(text, &range->total))
        return false;
    if (slice_equal(span, SLICE("*")))
        return true;

    int64_t first, last;
    if (!whole_number_parse(slice_take_until(&span, '-'), &first) ||
        !read_number_or_star(span, &last))
        return false;
    range->bytes = (struct byte_range){first, RANGE_UNKNOWN};
    if (last == RANGE_UNKNOWN)
        return range->total == RANGE_UNKNOWN || first <= range->total;
    if (last < first || last >= (range->total == RANGE_UNKNOWN ? INT64_MAX : range->total))
        return false;
    range->bytes.size = last - first + 1;
    return true;
}

bool content_range_parse(struct slice header, struct content_range *range, struct err *err)
{
    return read_content_range(slice_trim(header), range) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" is not a Content-Range: write \"bytes FIRST-LAST/TOTAL\", with * for "
                   "the range when there are no bytes, and for a total that is not known yet",
                   text_shown(header).text);
}
