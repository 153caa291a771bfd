/* A price list, a budget's settings, a period and a webhook's URL, a line each. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/arena.h"
#include "platform/control/cost/budget.h"
#include "platform/control/cost/prices.h"
#include "platform/control/cost/webhook.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_prices(struct slice line)
{
    struct err err;
    struct policy policy;
    struct prices prices;
    struct allotment given = {"n1-standard-4", {4000, 15 * GIB}, "NVIDIA_L4", 8, true};
    json_t *section = json_loadb(line.data, line.size, 0, NULL);
    assert(policy_read(&policy, NULL, (struct capacity){8, 32 * GIB}, &err));
    if (prices_read(&prices, section, &policy, &err))
        assert(prices_hourly(&prices, &policy, &given) >= 0);
    prices_fini(&prices);
    json_decref(section);
}

static void check_budget(struct slice line)
{
    struct err err;
    struct budget b;
    json_t *settings = json_loadb(line.data, line.size, 0, NULL);
    if (budget_init(&b, &(struct project){0}, json_get_string(settings, "name"), &err) &&
        budget_change(&b, settings, &err)) {
        assert(b.amount > 0);
        for (const int *percent = b.thresholds; percent[0] && percent[1]; percent++)
            assert(percent[0] < percent[1]);
    }
    json_decref(settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice lines = {(const char *)data, size};
    check_prices(slice_take_until(&lines, '\n'));
    check_budget(slice_take_until(&lines, '\n'));

    struct arena arena = {0};
    struct err err;
    struct days days;
    if (days_parse(arena_copy(&arena, slice_take_until(&lines, '\n')).data, DAY_US * 9, &days,
                   &err))
        assert(days.first >= 0 && days.first < days.end && days.end <= END_OF_DAYS);
    struct endpoint target;
    if (webhook_parse(arena_copy(&arena, slice_trim(lines)).data, &target, &err))
        assert(*target.host && !strpbrk(target.host, "@/\\ \r\n"));
    arena_fini(&arena);
    return 0;
}
