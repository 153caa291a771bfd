#include "platform/control/tuning/report_line.h"

#include <math.h>

#include "base/number.h"

#define MOST_WHOLE 0x1p53

static bool is_not_finite(struct slice word, double *value)
{
    bool is_negative = slice_take_prefix(&word, SLICE("-"));
    *value = slice_is_word(word, "nan") ? NAN : is_negative ? -INFINITY : INFINITY;
    return isnan(*value) || slice_is_word(word, "inf") || slice_is_word(word, "infinity");
}

static bool read_number(const json_t *given, double *value)
{
    struct slice text = slice_trim(json_slice(given));
    *value = json_number_value(given);
    return json_is_number(given) || (text.size && (number_scan(text.data, text.data + text.size,
                                                               value) == text.data + text.size ||
                                                   is_not_finite(text, value)));
}

static int64_t read_whole(const json_t *line, const char *key, double scale)
{
    double value;
    bool ok =
        read_number(json_object_get(line, key), &value) && value > 0 && value * scale <= MOST_WHOLE;
    return ok ? llround(value * scale) : 0;
}

/* Python's json module writes NaN and Infinity bare, which is not JSON. */
static void quote_bare_words(struct slice text, struct buf *out)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (bool is_quoted = false; text.size;) {
        size_t size = is_quoted && *text.data == '\\' ? MIN(text.size, 2) : 1, i = 0;
        while (i < COUNT_OF(words) && (is_quoted || !slice_take_prefix(&text, slice_of(words[i]))))
            i++;
        if (i < COUNT_OF(words)) {
            buf_printf(out, "\"%s\"", words[i]);
            continue;
        }
        is_quoted ^= *text.data == '"';
        buf_add(out, (struct slice){text.data, size});
        text = slice_from(text, size);
    }
}

static bool is_reserved(const char *key)
{
    static const char *const keys[] = {"timestamp", "trial", "global_step", "checkpoint_path"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

bool report_line_parse(struct slice text, struct report_line *line, struct err *err)
{
    struct buf strict = BUF_WITH_LIMIT(MIB);
    slice_take_prefix(&text, SLICE("\xEF\xBB\xBF"));
    quote_bare_words(text, &strict);
    json_t *object =
        json_loadb(buf_slice(&strict).data, strict.size, JSON_DECODE_INT_AS_REAL, NULL);
    buf_fini(&strict);
    *line = (struct report_line){read_whole(object, "global_step", 1),
                                 read_whole(object, "timestamp", 1e6),
                                 read_whole(object, "trial", 1), .held = object};
    if (!json_is_object(object))
        return err_set(err, ERR_INVALID_ARGUMENT, "it is not a JSON object");
    const char *key;
    json_t *given;
    json_object_foreach(object, key, given) {
        if (line->count < REPORT_LINE_MAX_METRICS && !is_reserved(key) &&
            read_number(given, &line->metrics[line->count].value))
            line->metrics[line->count++].name = key;
    }
    return line->count || err_set(err, ERR_INVALID_ARGUMENT, "it has no metric that is a number");
}

void report_line_fini(struct report_line *line)
{
    json_decref(line->held);
}
