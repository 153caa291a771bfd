#include "platform/control/serving/serving_options.h"

#include "base/fields.h"

#define HOUR_SECONDS 3600
#define DAY_SECONDS 86400
#define HOUR_MS 3600000
#define AT(member) offsetof(struct serving_options, member)

static const struct number {
    const char *name;
    size_t offset;
    unsigned most;
} numbers[] = {
    {"concurrency", AT(tuning.concurrency), 1024},
    {"queue_length", AT(tuning.queue_length), 65536},
    {"hold_ms", AT(tuning.hold_ms), HOUR_MS},
    {"timeout_ms", AT(tuning.timeout_ms), HOUR_MS},
    {"batch_size", AT(tuning.batch_size), 65536},
    {"probe_period_ms", AT(tuning.probe_period_ms), HOUR_MS},
    {"probe_timeout_ms", AT(tuning.probe_timeout_ms), HOUR_MS},
    {"probe_failures", AT(tuning.probe_failures), 1000},
    {"idle_seconds", AT(idle_seconds), 7 * DAY_SECONDS},
    {"scale_up_seconds", AT(scale_up_seconds), HOUR_SECONDS},
    {"scale_down_seconds", AT(scale_down_seconds), DAY_SECONDS},
    {"queue_target", AT(queue_target), 65536},
    {"start_seconds", AT(start_seconds), DAY_SECONDS},
    {"unhealthy_seconds", AT(unhealthy_seconds), HOUR_SECONDS},
    {"drain_seconds", AT(drain_seconds), HOUR_SECONDS},
};

struct given {
    uint64_t numbers[COUNT_OF(numbers)];
    json_t *warm_up;
};

static bool read_given(const json_t *object, struct given *given, struct err *err)
{
    struct field fields[COUNT_OF(numbers) + 2] = {
        {"warm_up", FIELD_OBJECTS, offsetof(struct given, warm_up)}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        fields[i + 1] = (struct field){numbers[i].name, FIELD_COUNT, i * sizeof(uint64_t)};
    return fields_read(object, fields, given, err);
}

static bool check_warm_up(const json_t *bodies, struct err *err)
{
    return !bodies ||
           (json_array_size(bodies) <= WARM_UP_MAX_BODIES &&
            json_dumpb(bodies, NULL, 0, JSON_COMPACT) <= WARM_UP_MAX_BYTES) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"warm_up\" may have %d requests at most, of %zu MiB in all",
                   WARM_UP_MAX_BODIES, WARM_UP_MAX_BYTES / MIB);
}

bool serving_options_read(const json_t *object, struct serving_options *options, struct err *err)
{
    struct given given = {0};
    *options = (struct serving_options){0};
    if (!read_given(object, &given, err) || !check_warm_up(given.warm_up, err))
        return false;
    options->warm_up = json_array_size(given.warm_up) ? given.warm_up : NULL;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const json_t *value = json_object_get(object, numbers[i].name);
        if (value && !json_is_null(value) &&
            (given.numbers[i] < 1 || given.numbers[i] > numbers[i].most))
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be from 1 to %u",
                           numbers[i].name, numbers[i].most);
        *(unsigned *)((char *)options + numbers[i].offset) = (unsigned)given.numbers[i];
    }
    return true;
}
