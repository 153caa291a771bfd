/* Splits whose models come and go. */
#include "base/rng.h"
#include "platform/control/serving/traffic_split.h"
#include "support/messages.h"

static void check_settled(const char *wished, const char *current, const char *serving,
                          const char *expected)
{
    json_t *given[] = {json_quoted(wished), json_quoted(current), json_quoted(serving)};
    struct err err = {0};
    assert_gives(split_settle(given[0], given[1], given[2]), expected);
    for (size_t i = 0; i < COUNT_OF(given); i++)
        json_decref(given[i]);
}

static void an_absent_share_stays_with_the_present_traffic(void **state)
{
    check_settled("{'a': 60, 'b': 40, 'c': 0}", "{'c': 100}", "['a', 'b', 'c']",
                  "{'a': 60, 'b': 40, 'c': 0}");
    check_settled("{'gone': 90, 'new': 10}", "{'a': 75, 'b': 25}", "['a', 'b', 'new']",
                  "{'new': 10, 'a': 68, 'b': 22}");
    check_settled("{'gone': 90, 'new': 10}", "{}", "['new']", "{'new': 100}");
    check_settled("{'gone': 100, 'new': 0}", "{}", "['new']", "{}");
}

static json_t *random_split(struct rng *rng, const char *const *ids, size_t count)
{
    json_t *split = json_object();
    for (unsigned i = 0, left = 100; i < count; i++) {
        unsigned share = i + 1 == count ? left : (unsigned)rng_below(rng, left + 1);
        json_object_set_new(split, ids[i], json_integer(share));
        left -= share;
    }
    return split;
}

static void a_settled_split_adds_up_and_takes_from_nobody(void **state)
{
    static const char *const ids[] = {"a", "b", "c", "d", "e"};
    struct rng rng = {1};
    json_t *serving = json_quoted("['a', 'b', 'c']");
    for (int trial = 0; trial < 2000; trial++) {
        json_t *wished = random_split(&rng, ids, 5), *current = random_split(&rng, ids, 3);
        json_t *split = split_settle(wished, current, serving);
        struct err err;
        assert_ok(split_check(split, &err));
        assert_int_equal(json_object_size(split), 3);
        for (size_t i = 0; i < 3; i++)
            assert_true(split_percent(split, ids[i]) >= split_percent(wished, ids[i]));
        json_decref(split);
        json_decref(current);
        json_decref(wished);
    }
    json_decref(serving);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_absent_share_stays_with_the_present_traffic),
        cmocka_unit_test(a_settled_split_adds_up_and_takes_from_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
