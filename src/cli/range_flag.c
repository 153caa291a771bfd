#include "cli/range_flag.h"

#include "base/number.h"
#include "base/text.h"
#include "cli/command.h"
#include "platform/control/tuning/trial.h"

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static bool is_written_whole(struct slice number)
{
    for (size_t i = 0; i < number.size; i++)
        if (strchr(".eE", number.data[i]))
            return false;
    return true;
}

/* Returns false for what is no span, such as the category ../data. */
static bool read_span(struct slice text, json_t *spec)
{
    const char *dots = memmem(text.data, text.size, "..", 2);
    if (!dots)
        return false;
    struct slice first = slice_between(text.data, dots), last = slice_from(text, first.size + 2);
    double low, high;
    if (!number_parse(first, &low) || !number_parse(last, &high))
        return false;
    if (is_written_whole(first) && is_written_whole(last))
        json_object_set_new(spec, "integerValueSpec",
                            json_pack("{so so}", "minValue", json_sprintf("%.0f", low), "maxValue",
                                      json_sprintf("%.0f", high)));
    else
        json_object_set_new(spec, "doubleValueSpec",
                            json_pack("{so so}", "minValue", study_new_double(low), "maxValue",
                                      study_new_double(high)));
    return true;
}

static bool read_list(struct slice text, json_t *spec, struct err *err)
{
    bool is_quoted = memchr(text.data, '"', text.size) != NULL;
    bool seems_a_span =
        !is_quoted && memmem(text.data, text.size, "..", 2) && !memchr(text.data, ',', text.size);
    json_t *texts = json_array(), *numbers = json_array();
    for (struct slice item; take_list_item(&text, &item);) {
        double number;
        json_array_append_new(texts, json_of_slice(item));
        if (!is_quoted && number_parse(item, &number))
            json_array_append_new(numbers, study_new_double(number));
    }
    bool is_discrete = json_array_size(numbers) == json_array_size(texts);
    bool ok = json_array_size(texts) > 0 && !seems_a_span;
    json_object_set_new(spec, is_discrete ? "discreteValueSpec" : "categoricalValueSpec",
                        json_pack("{sO}", "values", is_discrete ? numbers : texts));
    json_decref(texts);
    json_decref(numbers);
    return ok || invalid(err, "give LOW..HIGH, LOW..HIGH:log, or a list such as a,b,c");
}

json_t *range_flag_parse(const char *text, struct err *err)
{
    struct slice rest = slice_of(text), name = slice_take_until(&rest, '=');
    slice_take_prefix(&name, SLICE("--"));
    json_t *spec = json_pack("{so}", "parameterId", json_of_slice(name));
    bool is_log = slice_take_suffix(&rest, SLICE(":log"));
    if (is_log)
        json_object_set_new(spec, "scaleType", json_string("UNIT_LOG_SCALE"));
    if ((name.size || invalid(err, "it needs a name before the \"=\"")) &&
        (read_span(rest, spec) || read_list(rest, spec, err)) &&
        (!is_log || !json_object_get(spec, "categoricalValueSpec") ||
         invalid(err, "only numbers can have a log scale")))
        return spec;
    err_prefix(err, "\"%s\"", text_shown(slice_of(text)).text);
    json_decref(spec);
    return NULL;
}

bool flag_parse_range(void *field, const char *text, struct err *err)
{
    json_t **all = field, *spec = range_flag_parse(text, err);
    *all = *all ? *all : json_array();
    return spec && json_array_append_new(*all, spec) == 0;
}

static void add_bound(struct buf *out, const char *word, const json_t *value)
{
    buf_printf(out, " %s %s", word, number_format(study_read_double(value), 15).text);
}

void range_flag_describe(const json_t *spec, struct buf *out)
{
    const json_t *whole = json_object_get(spec, "integerValueSpec");
    const json_t *span = whole ? whole : json_object_get(spec, "doubleValueSpec");
    const json_t *list = json_object_get(spec, "discreteValueSpec");
    const json_t *values =
        json_object_get(list ? list : json_object_get(spec, "categoricalValueSpec"), "values");
    if (span) {
        buf_add(out, whole ? SLICE("whole numbers") : SLICE("numbers"));
        add_bound(out, "from", json_object_get(span, "minValue"));
        add_bound(out, "to", json_object_get(span, "maxValue"));
    }
    for (size_t i = 0; i < json_array_size(values); i++) {
        buf_add(out, i ? SLICE(" | ") : SLICE(""));
        trial_add_value(out, json_array_get(values, i));
    }
    const char *scale = json_get_string(spec, "scaleType");
    if (span && strstr(scale, "LOG"))
        buf_printf(out, ", on a %slog scale", strstr(scale, "REVERSE") ? "reverse " : "");
}
