/* A rollout's plan, its labelled rows and two versions' responses, a line each. A plan that is
 * accepted must come back the same from its stored form, and the checks must cope with any
 * predictions. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "platform/control/rollout/accuracy.h"
#include "platform/control/rollout/plan.h"
#include "platform/control/rollout/prediction.h"
#include "platform/control/rollout/spread.h"

#define PAIRS 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *take_json(struct slice *lines)
{
    struct slice line = slice_take_until(lines, '\n');
    return json_loadb(line.data, line.size, 0, NULL);
}

static void check_plan(const json_t *json, struct rollout_plan *plan)
{
    struct err err;
    if (!rollout_plan_read(json, plan, &err) && !rollout_plan_read(NULL, plan, &err))
        abort();
    json_t *stored = rollout_plan_to_json(plan);
    assert(rollout_plan_read(stored, plan, &err));
    json_t *again = rollout_plan_to_json(plan);
    assert(json_equal(stored, again));
    json_decref(stored);
    json_decref(again);
}

static json_t *take_predictions(struct slice *lines)
{
    json_t *two = predictions_parse(slice_take_until(lines, '\n'), 2), *all = json_array();
    for (size_t i = 0; two && i < PAIRS / 2; i++)
        json_array_extend(all, two);
    json_decref(two);
    return all;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice lines = {(const char *)data, size};
    json_t *settings = take_json(&lines), *rows = take_json(&lines);
    json_t *old = take_predictions(&lines), *new = take_predictions(&lines);
    struct rollout_plan plan;
    check_plan(settings, &plan);

    struct err err;
    struct labelled labelled;
    const json_t *labels = labelled_read(rows, &labelled, &err) ? labelled.labels : old;
    assert(*accuracy_judge(labels, old, new, &plan.standards).text);

    struct spread *spread = spread_new();
    for (size_t i = 0; i < json_array_size(old); i++)
        spread_add(spread, json_array_get(old, i), json_array_get(new, i));
    assert(*spread_judge(spread, &plan.standards, false).text);

    spread_free(spread);
    json_decref(settings);
    json_decref(rows);
    json_decref(old);
    json_decref(new);
    return 0;
}
