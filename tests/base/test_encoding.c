#include "base/crc32c.h"
#include "base/encoding.h"
#include "base/rng.h"
#include "support/test.h"

static void base64_matches_rfc_4648(void **state)
{
    const char *texts[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    struct buf out = BUF_WITH_LIMIT(KIB);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct slice bytes = {"foobar", i};
        buf_clear(&out);
        base64_encode(&out, bytes);
        assert_slice_is(buf_slice(&out), texts[i]);
        buf_clear(&out);
        assert_true(base64_decode(&out, slice_of(texts[i])) && slice_equal(buf_slice(&out), bytes));
    }
    buf_clear(&out);
    base64url_encode(&out, SLICE("\xfb\xff"));
    hex_encode(&out, SLICE("\xfb\x01"));
    assert_slice_is(buf_slice(&out), "-_8fb01");
    const char *wrong[] = {"Z", "Zg=", "Z===", "Zm 9", "=Zg="};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(base64_decode(&out, slice_of(wrong[i])));
    buf_fini(&out);
}

static void a_query_is_split_before_it_is_decoded(void **state)
{
    struct err err;
    struct arena arena = {0};
    struct parameters query;
    assert_ok(
        parameters_parse(&arena, SLICE("%24alt=a%3Db%26c&&x=1+2%2B&flag&x=again"), &query, &err));
    assert_int_equal(query.count, 4);
    assert_string_equal(parameters_get(&query, "$alt"), "a=b&c");
    assert_string_equal(parameters_get(&query, "x"), "1 2+");
    assert_string_equal(parameters_get(&query, "flag"), "");
    assert_null(parameters_get(&query, "absent"));
    assert_string_equal(url_decode(&arena, SLICE("a+b%2f")), "a+b/");
    assert_fails(parameters_parse(&arena, SLICE("name=%00"), &query, &err), ERR_INVALID_ARGUMENT,
                 "name");
    assert_null(url_decode(&arena, SLICE("%4")));
    assert_null(url_decode(&arena, SLICE("%g1")));
    arena_fini(&arena);
}

static void crc32c_matches_rfc_3720_and_its_plain_twin(void **state)
{
    char bytes[200] = "";
    assert_int_equal(crc32c_add(0, (struct slice){bytes, 32}), 0x8a9136aa);
    assert_int_equal(crc32c_add(0, SLICE("123456789")), 0xe3069283);
    assert_string_equal(crc32c_format(0xe3069283).text, "4waSgw==");

    struct rng rng = {2};
    for (size_t size = 0; size < sizeof bytes; size++) {
        bytes[size] = (char)rng_next(&rng);
        struct slice whole = {bytes, size}, head = {bytes, rng_below(&rng, size + 1)};
        assert_int_equal(crc32c_add(crc32c_add(0, head), slice_from(whole, head.size)),
                         crc32c_add_plain(0, whole));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_matches_rfc_4648),
        cmocka_unit_test(a_query_is_split_before_it_is_decoded),
        cmocka_unit_test(crc32c_matches_rfc_3720_and_its_plain_twin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
