#include "platform/control/serving/traffic_split.h"

#include <stdio.h>

#include "base/text.h"

unsigned split_percent(const json_t *split, const char *id)
{
    return (unsigned)json_integer_value(json_object_get(split, id));
}

static bool is_within(const json_t *a, const json_t *b)
{
    const char *id;
    json_t *share;
    json_object_foreach((json_t *)a, id, share)
        if (split_percent(a, id) != split_percent(b, id))
            return false;
    return true;
}

bool split_is_same(const json_t *a, const json_t *b)
{
    return is_within(a, b) && is_within(b, a);
}

bool split_check(const json_t *split, struct err *err)
{
    const char *id;
    json_t *share;
    long long total = 0;
    json_object_foreach((json_t *)split, id, share) {
        json_int_t percent = json_integer_value(share);
        if (!json_is_integer(share) || percent < 0 || percent > 100)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "trafficSplit: the share of \"%s\" must be from 0 to 100",
                           text_shown(slice_of(id)).text);
        total += percent;
    }
    return total == 100 || json_object_size(split) == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "trafficSplit: the shares add up to %lld, and must add up to 100", total);
}

/* A new split of the members of `split` that are among `ids`. */
static json_t *restricted(const json_t *split, const json_t *ids, unsigned *total)
{
    json_t *kept = json_object();
    *total = 0;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (json_object_get(split, id))
            json_object_set_new(kept, id, json_integer(split_percent(split, id)));
        *total += split_percent(split, id);
    }
    return kept;
}

/* Rounds the running sum rather than each part, so that the parts add up. */
static void share_out(json_t *split, unsigned percent, json_t *weights, unsigned total_weight)
{
    const char *id;
    json_t *weight;
    unsigned weighed = 0, given = 0;
    json_object_foreach(weights, id, weight) {
        weighed += (unsigned)json_integer_value(weight);
        unsigned part = (weighed * percent + total_weight / 2) / total_weight - given;
        if (part)
            json_object_set_new(split, id, json_integer(split_percent(split, id) + part));
        given += part;
    }
}

json_t *split_settle(const json_t *wished, const json_t *current, const json_t *serving)
{
    unsigned placed, weight;
    json_t *split = restricted(wished, serving, &placed);
    json_t *heirs = restricted(current, serving, &weight);
    if (weight == 0) {
        json_decref(heirs);
        heirs = restricted(wished, serving, &weight);
    }
    if (weight)
        share_out(split, 100 - placed, heirs, weight);
    else
        json_object_clear(split);
    json_decref(heirs);
    return split;
}

struct split_text split_format(const json_t *split)
{
    struct split_text out = {"none to any model"};
    size_t size = 0;
    const char *id;
    json_t *share;
    json_object_foreach((json_t *)split, id, share)
        if (json_integer_value(share) && size < sizeof out.text)
            size += (size_t)snprintf(out.text + size, sizeof out.text - size, "%s%u%% to %s",
                                     size ? ", " : "", split_percent(split, id), id);
    return out;
}
