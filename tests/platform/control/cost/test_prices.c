/* Price lists, money, the calendar, and which URLs a webhook may have. Nothing here is dialled. */
#include "base/money.h"
#include "platform/control/cost/calendar.h"
#include "platform/control/cost/prices.h"
#include "platform/control/cost/webhook.h"
#include "platform/site/yaml.h"
#include "support/test.h"

#define GIB_BYTES ((int64_t)GIB)

static bool price(const char *yaml, struct allotment given, int64_t *hourly, struct err *err)
{
    struct policy policy;
    struct prices prices = {0};
    json_t *section = yaml_parse(slice_of(yaml), YAML_TYPED, err);
    bool ok = section && policy_read(&policy, NULL, (struct capacity){8, 32 * GIB}, err) &&
              prices_read(&prices, section, &policy, err);
    *hourly = ok ? prices_hourly(&prices, &policy, &given) : -1;
    prices_fini(&prices);
    json_decref(section);
    return ok;
}

static int64_t hourly_of(const char *yaml, struct allotment given)
{
    struct err err;
    int64_t hourly;
    assert_ok(price(yaml, given, &hourly, &err));
    return hourly;
}

static void test_a_replica_pays_for_what_it_is_given(void **state)
{
    const char *list = "{currency: EUR, cpu: 0.031611, memory_gib: 0.004237, spot: 0.25, "
                       "machine_types: {n1-standard-8: 0.4}, accelerators: {NVIDIA_L4: 0.7}}";
    struct machine_size four = {4000, 15 * GIB_BYTES}, eight = {8000, 30 * GIB_BYTES};
    assert_int_equal(hourly_of(list, (struct allotment){"n1-standard-4", four}), 189999);
    assert_int_equal(hourly_of(list, (struct allotment){"n1-standard-8", eight}), 400000);
    assert_int_equal(hourly_of(list, (struct allotment){"n1-standard-8", four}), 200000);
    assert_int_equal(hourly_of(list, (struct allotment){"n1-standard-8", eight, "NVIDIA_L4", 2}),
                     1800000);
    assert_int_equal(
        hourly_of(list, (struct allotment){"n1-standard-8", eight, "NVIDIA_L4", 2, true}), 450000);
}

static void test_what_is_owned_costs_its_wear_and_its_power(void **state)
{
    const char *list = "{currency: EUR, electricity_kwh: 0.4, "
                       "machine: {purchase_price: 17532, lifetime_years: 2, watts: 500}, "
                       "accelerators: {NVIDIA_L4: {purchase_price: 4383, lifetime_years: 1}}}";
    assert_int_equal(hourly_of(list, (struct allotment){"", {8000, 32 * GIB_BYTES}}), 1200000);
    assert_int_equal(hourly_of(list, (struct allotment){"", {4000, 0}, "NVIDIA_L4", 1}), 800000);
}

static void test_a_mistaken_list_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"{cpu: 1}", "currency"},
        {"{currency: euro}", "three capitals"},
        {"{currency: EUR, cpu: -1}", "\"cpu\" must be from 0"},
        {"{currency: EUR, spot: 30}", "\"spot\" must be from 0 to 1"},
        {"{currency: EUR, machine_types: {n1-standrd-4: 1}}", "n1-standrd-4"},
        {"{currency: EUR, accelerators: {NVIDIA_L4: cheap}}", "NVIDIA_L4: it must be a price"},
        {"{currency: EUR, machine: {purchase_price: 1, lifetime_years: 0}}", "lifetime"},
        {"{currency: EUR, machine: {purchase_price: 1, lifetime_years: 1, watts: 9}}", "kwh"},
        {"{currency: EUR, exchange: {USD: 0}}", "exchange"},
    };
    struct err err;
    int64_t hourly;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(price(cases[i][0], (struct allotment){""}, &hourly, &err),
                     ERR_INVALID_ARGUMENT, cases[i][1]);
}

static void test_money_is_shown_without_hiding_small_sums(void **state)
{
    assert_string_equal(money_format(1234499999, "USD").text, "1,234.50 USD");
    assert_string_equal(money_format(1999999, "").text, "2.00");
    assert_string_equal(money_format(500000, "").text, "0.50");
    assert_string_equal(money_format(120, "").text, "0.00012");
    assert_string_equal(money_format(0, "").text, "0.00");
    assert_string_equal(money_exact(-1000001).text, "-1.000001");
}

static void test_periods(void **state)
{
    static const char *const cases[][3] = {
        {"month", "2032-02-01", "2032-02-29"},      {"week", "2032-02-23", "2032-02-29"},
        {"day", "2032-02-29", "2032-02-29"},        {"total", "1970-01-01", "9999-12-31"},
        {"2031", "2031-01-01", "2031-12-31"},       {"2031-12", "2031-12-01", "2031-12-31"},
        {"2031-04-17", "2031-04-17", "2031-04-17"},
    };
    struct err err;
    struct days days;
    int64_t sunday_night;
    require(timestamp_parse(SLICE("2032-02-29T23:59:59.999999Z"), &sunday_night));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(days_parse(cases[i][0], sunday_night, &days, &err));
        assert_string_equal(day_format(days.first).text, cases[i][1]);
        assert_string_equal(day_format(days.end - 1).text, cases[i][2]);
    }
    assert_fails(days_parse("2031-02-29", 0, &days, &err), ERR_INVALID_ARGUMENT, "2031-02-29");
    assert_fails(days_parse("April", 0, &days, &err), ERR_INVALID_ARGUMENT, "April");
}

static void test_a_webhook_names_one_host_beyond_doubt(void **state)
{
    static const char *const bad[] = {"hooks.example/a",
                                      "ftp://hooks.example/",
                                      "https://",
                                      "https://me:pw@hooks.example/",
                                      "https://hooks.example\\@other.example/",
                                      "https://hooks.example/a\r\nX: 1"};
    struct err err;
    struct endpoint target;
    assert_ok(webhook_parse("https://Hooks.Example?to=a@b.example", &target, &err));
    assert_string_equal(target.host, "hooks.example");
    assert_int_equal(target.port, 443);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(webhook_parse(bad[i], &target, &err), ERR_INVALID_ARGUMENT, "https://HOST");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_replica_pays_for_what_it_is_given),
        cmocka_unit_test(test_what_is_owned_costs_its_wear_and_its_power),
        cmocka_unit_test(test_a_mistaken_list_is_refused),
        cmocka_unit_test(test_money_is_shown_without_hiding_small_sums),
        cmocka_unit_test(test_periods),
        cmocka_unit_test(test_a_webhook_names_one_host_beyond_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
