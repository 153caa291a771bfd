#include "base/siphash.h"
#include "support/test.h"

static const struct siphash_key key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};

/* As `openssl mac -macopt size:8 SIPHASH` gives them, for the bytes 0, 1, 2 and so on. */
static void it_agrees_with_openssl(void **state)
{
    static const struct {
        size_t size;
        uint64_t hash;
    } cases[] = {
        {0, 0x726fdb47dd0e0e31},  {7, 0xab0200f58b01d137},  {8, 0x93f5f5799a932462},
        {15, 0xa129ca6149be45e5}, {63, 0x958a324ceb064572},
    };
    char bytes[64];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(siphash(key, (struct slice){bytes, cases[i].size}), cases[i].hash);
}

static void a_derived_key_depends_on_the_key_and_the_text(void **state)
{
    struct siphash_key one = siphash_derive(key, SLICE("a")),
                       others[] = {siphash_derive(key, SLICE("b")),
                                   siphash_derive((struct siphash_key){key.low}, SLICE("a"))};
    assert_int_not_equal(one.low, one.high);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_true(one.low != others[i].low && one.high != others[i].high);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_openssl),
        cmocka_unit_test(a_derived_key_depends_on_the_key_and_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
