#include "platform/control/schedule/cron.h"

#include <ctype.h>
#include <time.h>

#include "base/text.h"

#define EVERY_HOUR ((UINT64_C(1) << 24) - 1)
#define LONGEST_GAP_DAYS (8 * 366) /* from 29 February 2096 to the next */

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static const struct field_form {
    const char *title;
    int least, most;
    const char *names; /* three letters for each value */
} forms[] = {
    [CRON_SECOND] = {"second", 0, 59},
    [CRON_MINUTE] = {"minute", 0, 59},
    [CRON_HOUR] = {"hour", 0, 23},
    [CRON_DAY] = {"day of the month", 1, 31},
    [CRON_MONTH] = {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    [CRON_WEEKDAY] = {"day of the week", 0, 7, "sunmontuewedthufrisat"},
};

static const struct {
    const char *word, *fields;
} shorthands[] = {
    {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"},
    {"@weekly", "0 0 * * 0"}, {"@daily", "0 0 * * *"},    {"@midnight", "0 0 * * *"},
    {"@hourly", "0 * * * *"},
};

static struct slice take_word(struct slice *rest)
{
    *rest = slice_trim(*rest);
    struct slice word = {rest->data, 0};
    while (word.size < rest->size && !isspace((unsigned char)rest->data[word.size]))
        word.size++;
    *rest = slice_from(*rest, word.size);
    return word;
}

static bool read_number(struct slice text, int least, int most, int *number)
{
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]) || *number > most)
            return false;
        *number = *number * 10 + (text.data[i] - '0');
    }
    return text.size && *number >= least && *number <= most;
}

static bool read_value(const struct field_form *form, struct slice text, int *value,
                       struct err *err)
{
    *value = form->least;
    for (const char *name = form->names; name && *name; name += 3, ++*value)
        if (text.size == 3 && strncasecmp(name, text.data, 3) == 0)
            return true;
    return read_number(text, form->least, form->most, value) ||
           invalid(err, "\"%s\" is not a number from %d to %d%s", text_shown(text).text,
                   form->least, form->most, form->names ? ", nor a name of three letters" : "");
}

static bool is_any(struct slice text)
{
    return slice_equal(text, SLICE("*")) || slice_equal(text, SLICE("?"));
}

static bool has(struct slice text, char c)
{
    return text.size && memchr(text.data, c, text.size);
}

/* A star, A or A-B, and perhaps /STEP. With a step, A alone runs to the end. */
static bool read_range(enum cron_field field, struct slice text, uint64_t *values, struct err *err)
{
    const struct field_form *form = &forms[field];
    bool has_step = has(text, '/');
    struct slice range = slice_take_until(&text, '/');
    bool has_last = has(range, '-');
    int first = form->least, last = field == CRON_WEEKDAY ? 6 : form->most, step = 1;
    if (has_step && !read_number(text, 1, form->most, &step))
        return invalid(err, "the step \"%s\" is not a number from 1 to %d", text_shown(text).text,
                       form->most);
    if (!is_any(range)) {
        if (!read_value(form, slice_take_until(&range, '-'), &first, err) ||
            (has_last && !read_value(form, range, &last, err)))
            return false;
        if (!has_last)
            last = has_step ? MAX(first, last) : first;
    }
    if (field == CRON_WEEKDAY && first > 0 && last == 0)
        last = 7; /* as in FRI-SUN */
    if (last < first)
        return invalid(err, "the range from %d to %d runs backwards", first, last);
    for (int value = first; value <= last; value += step)
        *values |= UINT64_C(1) << (field == CRON_WEEKDAY ? value % 7 : value);
    return true;
}

static bool read_field(enum cron_field field, struct slice text, uint64_t *values, struct err *err)
{
    for (bool has_more = true; has_more;) {
        has_more = has(text, ',');
        if (!read_range(field, slice_take_until(&text, ','), values, err))
            return err_wrap(err, "the %s", forms[field].title);
    }
    return true;
}

static bool read_fields(struct slice text, struct cron *cron, struct err *err)
{
    size_t count = 0;
    for (struct slice rest = text; take_word(&rest).size;)
        count++;
    if (count != CRON_FIELDS && count != CRON_FIELDS - 1)
        return invalid(err,
                       "it needs five fields (minute, hour, day, month and day of the week), as in "
                       "\"30 2 * * MON\", and has %zu",
                       count);
    struct slice words[CRON_FIELDS];
    for (enum cron_field field = 0; field < CRON_FIELDS; field++) {
        words[field] = field == CRON_SECOND && count < CRON_FIELDS ? SLICE("0") : take_word(&text);
        if (!read_field(field, words[field], &cron->values[field], err))
            return false;
    }
    cron->takes_either_day = !is_any(words[CRON_DAY]) && !is_any(words[CRON_WEEKDAY]);
    return true;
}

static bool holds(const struct cron *cron, enum cron_field field, int value)
{
    return cron->values[field] >> value & 1;
}

static bool holds_day(const struct cron *cron, int64_t day)
{
    struct tm date;
    gmtime_r(&(time_t){day * DAY_SECONDS}, &date);
    bool by_date = holds(cron, CRON_DAY, date.tm_mday);
    bool by_weekday = holds(cron, CRON_WEEKDAY, date.tm_wday);
    return holds(cron, CRON_MONTH, date.tm_mon + 1) &&
           (cron->takes_either_day ? by_date || by_weekday : by_date && by_weekday);
}

/* The first second of a day from `second` on, or DAY_SECONDS. */
static int first_in_day(const struct cron *cron, int second)
{
    while (second < DAY_SECONDS) {
        int unit = !holds(cron, CRON_HOUR, second / 3600)        ? 3600
                   : !holds(cron, CRON_MINUTE, second / 60 % 60) ? 60
                   : !holds(cron, CRON_SECOND, second % 60)      ? 1
                                                                 : 0;
        if (unit == 0)
            break;
        second += unit - second % unit;
    }
    return second;
}

/* The first reading of the clocks, from `local` on, that the fields match; or INT64_MAX. */
static int64_t first_reading(const struct cron *cron, int64_t local)
{
    int64_t first_day = MAX(local, 0) / DAY_SECONDS;
    int from = (int)(MAX(local, 0) % DAY_SECONDS);
    for (int64_t day = first_day; day <= first_day + LONGEST_GAP_DAYS; day++, from = 0) {
        int second = holds_day(cron, day) ? first_in_day(cron, from) : DAY_SECONDS;
        if (second < DAY_SECONDS)
            return day * DAY_SECONDS + second;
    }
    return INT64_MAX;
}

bool cron_parse(struct slice text, struct cron *cron, struct err *err)
{
    *cron = (struct cron){0};
    if (text.size > CRON_MAX_BYTES)
        return invalid(err, "it may have at most %d bytes", CRON_MAX_BYTES);
    struct slice rest = text, word = take_word(&rest);
    if (slice_take_prefix(&word, SLICE("CRON_TZ=")) || slice_take_prefix(&word, SLICE("TZ="))) {
        text = rest;
        if (!slice_equal(word, SLICE("UTC")) && !(cron->zone = zone_open(word, err)))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (slice_is_word(slice_trim(text), shorthands[i].word))
            text = slice_of(shorthands[i].fields);
    return read_fields(text, cron, err) &&
           (first_reading(cron, 0) != INT64_MAX || invalid(err, "those months have no such day"));
}

void cron_fini(struct cron *cron)
{
    zone_close(cron->zone);
}

/* An expression for every hour goes by the clocks as they are. One for given hours carries on from
 * the reading at which the clocks were changed: so it passes over the readings that come again, and
 * one that was jumped over is due at once. */
int64_t cron_next(const struct cron *cron, int64_t time)
{
    bool follows_clocks = cron->values[CRON_HOUR] == EVERY_HOUR;
    for (int64_t from = time + 1; from < CRON_NEVER;) {
        struct era era = zone_era_at(cron->zone, from);
        int64_t local = from + era.offset;
        if (!follows_clocks && era.start > 0) {
            int64_t left_off = era.start + zone_era_at(cron->zone, era.start - 1).offset;
            local = from == era.start ? left_off : MAX(local, left_off);
        }
        int64_t reading = first_reading(cron, local);
        if (reading == INT64_MAX)
            break;
        if (reading - era.offset < era.end)
            return CLAMP(reading - era.offset, from, CRON_NEVER);
        from = era.end;
    }
    return CRON_NEVER;
}

int64_t cron_last(const struct cron *cron, int64_t first, int64_t time)
{
    while (first < time) { /* it is between the two */
        int64_t middle = first + (time - first) / 2, next = cron_next(cron, middle);
        if (next <= time)
            first = next;
        else
            time = middle;
    }
    return first;
}
