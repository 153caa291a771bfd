/* Reading each test's value as its field's type asks. */
#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/db/filter.h"

#define DATE_SIZE 10
#define YEAR_1_SECONDS INT64_C(-62135596800)
#define YEAR_10000_SECONDS INT64_C(253402300800)

static bool refuse_value(const struct filter *test, const char *expected, struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not %s",
                   text_shown(slice_of(test->value)).text, expected);
}

/* RFC 3339, or what Logging's clients send besides: a date alone, no zone, or +0000. */
static bool parse_time(const char *text, int64_t *seconds, int32_t *nanos)
{
    char spellings[4][64];
    int size = (int)strlen(text);
    if (size < DATE_SIZE || size > 40)
        return false;
    snprintf(spellings[0], sizeof spellings[0], "%.40s", text);
    snprintf(spellings[1], sizeof spellings[1], "%.40sT00:00:00Z", text);
    snprintf(spellings[2], sizeof spellings[2], "%.40sZ", text);
    snprintf(spellings[3], sizeof spellings[3], "%.*s:%.2s", size - 2, text, text + size - 2);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (timestamp_parse_exact(slice_of(spellings[i]), seconds, nanos))
            return *seconds >= YEAR_1_SECONDS && *seconds < YEAR_10000_SECONDS;
    return false;
}

/* A column holds microseconds, and a document text that sorts as they do. */
static bool bind_time(struct arena *arena, struct filter *test, struct err *err)
{
    int64_t seconds;
    int32_t nanos;
    if (!parse_time(test->value, &seconds, &nanos))
        return refuse_value(test, "a time such as \"2024-05-18T09:30:00Z\"", err);
    int64_t time_us = seconds * SECOND_US + nanos / 1000;
    if (nanos % 1000 && test->comparator == IS_AT_LEAST)
        test->comparator = IS_GREATER;
    if (nanos % 1000 && test->comparator == IS_LESS)
        test->comparator = IS_AT_MOST;
    struct timestamp_text text = timestamp_format(time_us);
    test->operand = test->field.json_path ? sql_slice(arena_copy(arena, slice_of(text.text)))
                                          : sql_int(time_us);
    return true;
}

/* What is not a whole number goes as text, for SQLite to read. */
static bool bind_number(struct filter *test, struct slice text, const char *expected,
                        struct err *err)
{
    double number;
    if (!number_parse(text, &number))
        return refuse_value(test, expected, err);
    bool is_exact = fabs(number) < 0x1p53 && number == floor(number);
    test->operand = is_exact ? sql_int((int64_t)number) : sql_slice(text);
    return true;
}

static bool bind_text(struct filter *test, struct err *err)
{
    size_t wildcards = 0;
    for (const char *c = test->pattern; c && *c; c++)
        wildcards += *c == '*';
    test->operand = sql_text(test->value);
    return wildcards <= FILTER_MAX_WILDCARDS ||
           err_set(err, ERR_INVALID_ARGUMENT, "the value has more than %d stars",
                   FILTER_MAX_WILDCARDS);
}

static bool bind_value(struct arena *arena, struct filter *test, struct err *err)
{
    enum filter_type type = test->field.type;
    if (test->comparator == HAS && type != FILTER_TEXT)
        test->comparator = IS_EQUAL;
    bool is_order = test->comparator >= IS_LESS && test->comparator <= IS_AT_LEAST;
    if (is_order && (type == FILTER_ENUM || type == FILTER_BOOLEAN))
        return err_set(err, ERR_INVALID_ARGUMENT, "this field has no order; use = or !=");
    if (is_order || (type != FILTER_TEXT && type != FILTER_WORD))
        test->pattern = NULL;

    struct slice text = slice_of(test->value);
    switch (type) {
    case FILTER_NUMBER:
        return bind_number(test, text, "a number", err);
    case FILTER_DURATION:
        slice_take_suffix(&text, SLICE("s"));
        return bind_number(test, text, "a length of time such as 600s", err);
    case FILTER_BOOLEAN:
        test->operand = sql_int(slice_is_word(text, "true"));
        return test->operand.number || slice_is_word(text, "false") ||
               refuse_value(test, "true or false", err);
    case FILTER_TIME:
        return bind_time(arena, test, err);
    case FILTER_OPAQUE:
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "this field cannot be compared; name a field inside it, or ask whether it "
                       "is set with :*");
    default:
        return bind_text(test, err);
    }
}

bool filter_bind(struct arena *arena, struct filter *filter, filter_resolver *resolve,
                 const void *context, struct err *err)
{
    for (struct filter *f = filter; f; f = f->next) {
        if (f->kind != FILTER_TEST) {
            if (!filter_bind(arena, f->first, resolve, context, err))
                return false;
        } else if (!resolve(context, arena, f, err) ||
                   !(f->comparator == IS_SET || bind_value(arena, f, err))) {
            return filter_blame(f->place, err);
        }
    }
    return true;
}
