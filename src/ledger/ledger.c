#include "ledger/ledger.h"

#include <assert.h>
#include <math.h>

static const char *const phase_names[] = {
    "reading",   "input_wait", "forward",    "backward",
    "optimiser", "boosting",   "validation", "checkpoints",
};
static_assert(COUNT_OF(phase_names) == PHASE_COUNT, "each phase has a name");

static const struct {
    const char *group, *name;
} counters[] = {
    {NULL, "attempts"},    {NULL, "steps"},       {NULL, "samples"},
    {NULL, "flops"},       {NULL, "checkpoints"}, {"bytes", "source"},
    {"bytes", "prepared"}, {"bytes", "loaded"},   {"bytes", "checkpoints"},
};
static_assert(COUNT_OF(counters) == COUNTER_COUNT, "each counter has a name");

const char *phase_name(enum phase phase)
{
    return phase_names[phase];
}

struct ledger ledger_sum(const struct ledger *a, const struct ledger *b)
{
    struct ledger sum = {
        .wall_seconds = a->wall_seconds + b->wall_seconds,
        .peak_memory_bytes = MAX(a->peak_memory_bytes, b->peak_memory_bytes),
    };
    for (size_t i = 0; i < PHASE_COUNT; i++)
        sum.seconds[i] = a->seconds[i] + b->seconds[i];
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        sum.counts[i] = a->counts[i] + b->counts[i];
    return sum;
}

double ledger_step_seconds(const struct ledger *ledger)
{
    double seconds = 0;
    for (enum phase phase = PHASE_INPUT_WAIT; phase <= PHASE_BOOSTING; phase++)
        seconds += ledger->seconds[phase];
    return seconds;
}

static json_t *json_of_total(double total)
{
    return total >= 0 && total < 0x1p53 ? json_of_count((uint64_t)total) : json_of_double(total);
}

json_t *ledger_to_json(const struct ledger *ledger)
{
    json_t *seconds = json_object();
    double other = ledger->wall_seconds;
    for (size_t i = 0; i < PHASE_COUNT; i++) {
        json_object_set_new(seconds, phase_names[i], json_real(ledger->seconds[i]));
        other -= ledger->seconds[i];
    }
    json_object_set_new(seconds, "other", json_real(fmax(0, other)));

    json_t *json =
        json_pack("{sf so s{so}}", "wall_seconds", ledger->wall_seconds, "seconds", seconds,
                  "bytes", "peak_memory", json_of_count(ledger->peak_memory_bytes));
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        json_object_set_new(counters[i].group ? json_object_get(json, counters[i].group) : json,
                            counters[i].name, json_of_total(ledger->counts[i]));
    double rate = ledger->counts[COUNTER_SAMPLES] / ledger_step_seconds(ledger);
    json_object_set_new(json, "samples_per_second", json_of_double(rate));
    return json;
}

struct ledger ledger_from_json(const json_t *json)
{
    struct ledger ledger = {
        .wall_seconds = json_get_number(json, "wall_seconds"),
        .peak_memory_bytes = json_get_count(json_object_get(json, "bytes"), "peak_memory"),
    };
    for (size_t i = 0; i < PHASE_COUNT; i++)
        ledger.seconds[i] = json_get_number(json_object_get(json, "seconds"), phase_names[i]);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        ledger.counts[i] = json_get_number(
            counters[i].group ? json_object_get(json, counters[i].group) : json, counters[i].name);
    return ledger;
}
