#include "base/protowire.h"

#include "support/test.h"

static void test_the_examples_of_the_specification(void **state)
{
    struct buf out = BUF_WITH_LIMIT(KIB);
    protowire_add_tag(&out, 1, WIRE_VARINT);
    protowire_add_bits(&out, WIRE_VARINT, 150);
    protowire_add_bytes(&out, 2, SLICE("testing"));
    protowire_add_tag(&out, 3, WIRE_FIXED32);
    protowire_add_bits(&out, WIRE_FIXED32, 0x04030201);
    assert_slice_is(buf_slice(&out), "\x08\x96\x01\x12\x07testing\x1d\x01\x02\x03\x04");
    buf_fini(&out);

    assert_int_equal(protowire_zigzag((uint64_t)-2), 3);
    assert_int_equal(protowire_zigzag(INT32_MAX), 0xfffffffe);
    assert_int_equal(protowire_unzigzag(UINT64_MAX), (uint64_t)INT64_MIN);
}

static void test_values_of_every_width_come_back(void **state)
{
    static const enum wire_type types[] = {WIRE_VARINT, WIRE_FIXED64};
    struct buf out = BUF_WITH_LIMIT(KIB);
    for (unsigned i = 0; i < 128; i++) {
        buf_clear(&out);
        protowire_add_tag(&out, (1U << 29) - 1, types[i % 2]);
        protowire_add_bits(&out, types[i % 2], UINT64_MAX >> i / 2);
        struct slice input = buf_slice(&out);
        struct wire_record record;
        require(protowire_take(&input, &record) && input.size == 0);
        assert_int_equal(record.number, (1U << 29) - 1);
        assert_int_equal(record.bits, UINT64_MAX >> i / 2);
    }
    buf_fini(&out);
}

static void test_nested_lengths_grow_as_they_must(void **state)
{
    static const size_t sizes[] = {0, 125, 126, 127, 128, 16383, 16384};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buf out = BUF_WITH_LIMIT(MIB);
        size_t outer = protowire_open(&out, 1), inner = protowire_open(&out, 2);
        for (size_t j = 0; j < sizes[i]; j++)
            buf_add_char(&out, (char)(j % 101));
        protowire_close(&out, inner);
        protowire_close(&out, outer);

        struct slice input = buf_slice(&out);
        struct wire_record a, b;
        require(protowire_take(&input, &a) && protowire_take(&a.bytes, &b));
        require(input.size == 0 && a.bytes.size == 0 && b.bytes.size == sizes[i]);
        for (size_t j = 0; j < sizes[i]; j++)
            assert_int_equal(b.bytes.data[j], j % 101);
        buf_fini(&out);
    }
}

static void test_a_full_buffer_only_fails(void **state)
{
    static const char filler[128];
    for (size_t limit = 0; limit <= 131; limit++) {
        struct buf out = BUF_WITH_LIMIT(limit);
        size_t opened = protowire_open(&out, 1);
        buf_add(&out, (struct slice){filler, sizeof filler});
        protowire_close(&out, opened);
        assert_int_equal(out.failed, limit < 131);
        buf_fini(&out);
    }
}

static void test_damage_is_refused(void **state)
{
    const struct slice inputs[] = {
        SLICE(""),
        SLICE("\x08"),
        SLICE("\x08\x80"),
        SLICE("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), /* eleven bytes */
        SLICE("\x00\x01"),                                         /* field 0 */
        SLICE("\x80\x80\x80\x80\x10\x01"),                         /* field 2^29 */
        SLICE("\x0b\x0c"),                                         /* a group */
        SLICE("\x0f\x01"),
        SLICE("\x0d\x01\x02\x03"),
        SLICE("\x09\x01\x02\x03\x04\x05\x06\x07"),
        SLICE("\x0a\x02x"),
        SLICE("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01x"),
    };
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        struct slice input = inputs[i];
        struct wire_record record;
        assert_false(protowire_take(&input, &record));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_examples_of_the_specification),
        cmocka_unit_test(test_values_of_every_width_come_back),
        cmocka_unit_test(test_nested_lengths_grow_as_they_must),
        cmocka_unit_test(test_a_full_buffer_only_fails),
        cmocka_unit_test(test_damage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
