/* Range and Content-Range at their edges. */
#include "platform/api/storage/ranges.h"
#include "support/test.h"

static void test_range(void **state)
{
    const struct {
        const char *header;
        int64_t object_size;
        enum range_kind kind;
        struct byte_range range;
    } cases[] = {
        {"bytes=0-0", 10, RANGE_PART, {0, 1}},
        {"Bytes = 9 - ", 10, RANGE_PART, {9, 1}},
        {"bytes=-99", 10, RANGE_PART, {0, 10}},
        {"bytes=1-9223372036854775807", 10, RANGE_PART, {1, 9}},
        {"bytes=-0", 10, RANGE_UNSATISFIABLE, {0, 10}},
        {"bytes=0-", 0, RANGE_UNSATISFIABLE, {0, 0}},
        {"bytes=-1", 0, RANGE_WHOLE, {0, 0}},
        {"bytes=1-9223372036854775808", 10, RANGE_WHOLE, {0, 10}},
        {"bytes=0-1,3-4", 10, RANGE_WHOLE, {0, 10}},
        {"bytes=3", 10, RANGE_WHOLE, {0, 10}},
        {"bytes=-", 10, RANGE_WHOLE, {0, 10}},
        {"rows=0-1", 10, RANGE_WHOLE, {0, 10}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct byte_range range;
        if (range_parse(slice_of(cases[i].header), cases[i].object_size, &range) != cases[i].kind ||
            range.offset != cases[i].range.offset || range.size != cases[i].range.size)
            fail_with("\"%s\" was misread", cases[i].header);
    }
}

static void test_content_range(void **state)
{
    const struct {
        const char *header;
        struct content_range range;
    } good[] = {
        {"bytes 0-9/10", {{0, 10}, 10}},
        {"bytes 5-5/*", {{5, 1}, RANGE_UNKNOWN}},
        {"bytes 5-*/*", {{5, RANGE_UNKNOWN}, RANGE_UNKNOWN}},
        {"bytes */0", {{RANGE_UNKNOWN, 0}, 0}},
        {"bytes */*", {{RANGE_UNKNOWN, 0}, RANGE_UNKNOWN}},
    };
    const char *bad[] = {"",
                         "bytes",
                         "bytes 0-9",
                         "bytes 0-9/9",
                         "bytes 2-1/9",
                         "bytes -1-2/9",
                         "bytes 9-*/8",
                         "bytes 0-9223372036854775807/*",
                         "bytes */-1"};
    struct content_range range;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(content_range_parse(slice_of(good[i].header), &range, &err));
        assert_memory_equal(&range, &good[i].range, sizeof range);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(content_range_parse(slice_of(bad[i]), &range, &err), ERR_INVALID_ARGUMENT,
                     "not a Content-Range");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_range),
                                       cmocka_unit_test(test_content_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
