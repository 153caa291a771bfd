#include "platform/db/filter_sql.h"

#include <assert.h>

#define STATEMENT_MAX_BYTES MIB /* far more than the longest filter needs */

static const char *const operators[] = {
    [IS_EQUAL] = " = ",    [IS_UNEQUAL] = " <> ", [IS_LESS] = " < ",
    [IS_AT_MOST] = " <= ", [IS_GREATER] = " > ",  [IS_AT_LEAST] = " >= ",
};

void statement_append(struct statement *s, const char *text, const struct sql_value *values,
                      size_t count)
{
    s->text.limit = s->values.limit = STATEMENT_MAX_BYTES;
    buf_add(&s->text, slice_of(text));
    buf_add(&s->values, (struct slice){(const char *)values, count * sizeof *values});
}

struct cursor statement_start(struct txn *t, struct statement *s)
{
    assert(!s->text.failed && !s->values.failed);
    struct cursor c = sql_start(t, buf_string(&s->text), false, (const void *)s->values.data,
                                s->values.size / sizeof(struct sql_value));
    buf_fini(&s->text);
    buf_fini(&s->values);
    arena_fini(&s->arena);
    return c;
}

static bool is_numeric(enum filter_type type)
{
    return type == FILTER_NUMBER || type == FILTER_DURATION || type == FILTER_BOOLEAN;
}

static size_t list_count(const struct filter_field *field)
{
    size_t count = 0;
    while (count < FILTER_MAX_LISTS && field->lists[count])
        count++;
    return count;
}

/* The field's own expression, or else an element of the list at that depth. */
static void add_source(struct statement *s, const struct filter_field *field, size_t depth)
{
    if (depth)
        buf_printf(&s->text, "list%zu.value", depth);
    else if (field->argument)
        statement_add(s, field->sql, sql_text(field->argument));
    else
        statement_add(s, field->sql);
}

static void add_stored_value(struct statement *s, const struct filter_field *field)
{
    bool is_inside = field->json_path && strcmp(field->json_path, "$") != 0;
    statement_add(s, is_inside ? "json_extract(" : "");
    add_source(s, field, list_count(field));
    if (is_inside)
        statement_add(s, ", ?)", sql_text(field->json_path));
}

/* A document holds long integers and durations as text, which CAST reads. */
static void add_value(struct statement *s, const struct filter_field *field)
{
    bool needs_cast = field->json_path && is_numeric(field->type);
    statement_add(s, needs_cast ? "CAST(" : "");
    statement_add(s, field->has_default ? "coalesce(" : "");
    add_stored_value(s, field);
    statement_add(s, field->has_default ? ", '')" : "");
    statement_add(s, needs_cast ? " AS NUMERIC)" : "");
}

/* For LIKE, which is SQLite's quickest way to find text whatever its case. */
static struct sql_value pattern_around(struct arena *arena, const char *text)
{
    char *pattern = arena_alloc(arena, 2 * strlen(text) + 3), *out = pattern;
    for (*out++ = '%'; *text; *out++ = *text++)
        if (strchr("%_\\", *text))
            *out++ = '\\';
    *out = '%';
    return sql_text(pattern);
}

static void add_comparison(struct statement *s, const struct filter *test)
{
    const struct filter_field *field = &test->field;
    if (test->comparator == IS_SET) {
        add_stored_value(s, field);
        statement_add(s, field->json_path || field->argument ? " IS NOT NULL" : " <> ''");
    } else if (test->pattern) {
        add_value(s, field);
        statement_add(s, test->comparator == IS_UNEQUAL ? " NOT GLOB ?" : " GLOB ?",
                      sql_text(test->pattern));
    } else if (test->comparator == HAS && field->ignores_case) {
        add_value(s, field);
        statement_add(s, " LIKE ? ESCAPE '\\'", pattern_around(&s->arena, test->value));
    } else if (test->comparator == HAS) {
        statement_add(s, "instr(");
        add_value(s, field);
        statement_add(s, ", ?) > 0", test->operand);
    } else {
        add_value(s, field);
        statement_add(s, operators[test->comparator]);
        bool needs_cast = is_numeric(field->type) && test->operand.type == SQL_TEXT;
        statement_add(s, needs_cast ? "CAST(? AS NUMERIC)" : "?", test->operand);
        statement_add(s, field->ignores_case ? " COLLATE NOCASE" : "");
    }
}

static const char *json_types(enum filter_type type)
{
    return type == FILTER_BOOLEAN ? "'true', 'false'"
           : is_numeric(type)     ? "'integer', 'real'"
                                  : "'text'";
}

static void add_test(struct statement *s, const struct filter *test)
{
    const struct filter_field *field = &test->field;
    size_t lists = list_count(field);
    statement_add(s, "(");
    for (size_t i = 0; i < lists; i++) {
        statement_add(s, i ? ", json_each(" : "EXISTS (SELECT 1 FROM json_each(");
        add_source(s, field, i);
        statement_add(s, ", ?)", sql_text(field->lists[i]));
        buf_printf(&s->text, " AS list%zu", i + 1);
    }
    statement_add(s, lists ? " WHERE " : "");
    if (field->is_untyped)
        buf_printf(&s->text, "list%zu.type IN (%s) AND ", lists, json_types(field->type));
    add_comparison(s, test);
    statement_add(s, lists ? "))" : ")");
    statement_add(s, test->is_negated ? " IS NOT TRUE" : "");
}

static bool is_cheap(const struct filter *filter)
{
    return filter->kind == FILTER_TEST && !filter->field.argument && !filter->field.json_path;
}

/* The cheap parts go first, as they may spare a row the others. */
static void add_filter(struct statement *s, const struct filter *filter)
{
    if (filter->kind == FILTER_TEST) {
        add_test(s, filter);
        return;
    }
    const char *before = filter->kind == FILTER_ANY ? "(" : "";
    for (int pass = 0; pass < 2; pass++) {
        for (const struct filter *part = filter->first; part; part = part->next) {
            if (is_cheap(part) != (pass == 0))
                continue;
            statement_add(s, before);
            add_filter(s, part);
            before = filter->kind == FILTER_ANY ? " OR " : " AND ";
        }
    }
    statement_add(s, filter->kind == FILTER_ANY ? ")" : "");
}

void filter_add_sql(struct statement *s, const struct filter *filter)
{
    if (!filter)
        return;
    statement_add(s, " AND (");
    add_filter(s, filter);
    statement_add(s, ") IS TRUE");
}

const struct filter *filter_requirements(const struct filter *filter)
{
    return filter && filter->kind == FILTER_ALL ? filter->first : filter;
}

/* For two values of one column, as SQLite orders them. */
static int compare(const struct sql_value *a, const struct sql_value *b)
{
    if (a->type == SQL_INT)
        return (a->number > b->number) - (a->number < b->number);
    int order = memcmp(a->bytes.data, b->bytes.data, MIN(a->bytes.size, b->bytes.size));
    return order ? order : (a->bytes.size > b->bytes.size) - (a->bytes.size < b->bytes.size);
}

struct range range_of_one(struct sql_value value)
{
    return (struct range){value, value};
}

bool range_is_one(const struct range *range)
{
    return range->low.type != SQL_NULL && range->high.type != SQL_NULL && !range->low_is_open &&
           !range->high_is_open && compare(&range->low, &range->high) == 0;
}

bool range_is_all(const struct range *range)
{
    return range->low.type == SQL_NULL && range->high.type == SQL_NULL;
}

/* No UTF-8 text has the byte 0xFF, so the prefix and that byte come after all that starts so. */
static struct range range_of_prefix(struct arena *arena, struct slice prefix)
{
    char *past = arena_alloc(arena, prefix.size + 1);
    memcpy(past, prefix.data, prefix.size);
    past[prefix.size] = '\xFF';
    return (struct range){sql_slice(prefix), sql_slice((struct slice){past, prefix.size + 1})};
}

static struct range range_of_test(struct arena *arena, const struct filter *test)
{
    enum comparator comparator = test->comparator;
    if (test->is_negated || test->field.ignores_case || comparator == IS_UNEQUAL ||
        (is_numeric(test->field.type) && test->operand.type != SQL_INT))
        return (struct range){0};
    if (test->pattern)
        return test->prefix_size
                   ? range_of_prefix(arena, (struct slice){test->value, test->prefix_size})
                   : (struct range){0};
    struct range range = {0};
    if (comparator == IS_EQUAL || comparator == IS_GREATER || comparator == IS_AT_LEAST)
        range.low = test->operand;
    if (comparator == IS_EQUAL || comparator == IS_LESS || comparator == IS_AT_MOST)
        range.high = test->operand;
    if (test->operand.type == SQL_INT && comparator == IS_GREATER)
        range.low.number++;
    if (test->operand.type == SQL_INT && comparator == IS_LESS)
        range.high.number--;
    return range;
}

/* The tighter or the looser of two ends. `inwards` is 1 for low ends and -1 for high ones. */
static struct sql_value pick_end(struct sql_value a, struct sql_value b, int inwards, bool tighter)
{
    bool a_is_tighter =
        b.type == SQL_NULL || (a.type != SQL_NULL && (compare(&a, &b) > 0 ? 1 : -1) == inwards);
    return a_is_tighter == tighter ? a : b;
}

struct range filter_range(struct arena *arena, const struct filter *filter, const char *column)
{
    if (!filter)
        return (struct range){0};
    if (filter->kind == FILTER_TEST)
        return strcmp(filter->field.sql, column) == 0 ? range_of_test(arena, filter)
                                                      : (struct range){0};
    struct range range = filter_range(arena, filter->first, column);
    for (const struct filter *part = filter->first->next; part; part = part->next) {
        struct range other = filter_range(arena, part, column);
        range.low = pick_end(range.low, other.low, 1, filter->kind == FILTER_ALL);
        range.high = pick_end(range.high, other.high, -1, filter->kind == FILTER_ALL);
    }
    return range;
}

bool filter_admits(const struct filter *filter, const char *column, struct sql_value value)
{
    if (filter->kind != FILTER_TEST) {
        bool is_any = filter->kind == FILTER_ANY;
        for (const struct filter *part = filter->first; part; part = part->next)
            if (filter_admits(part, column, value) == is_any)
                return is_any;
        return !is_any;
    }
    if (strcmp(filter->field.sql, column) != 0 || filter->field.type != FILTER_ENUM ||
        filter->comparator == IS_SET)
        return true;
    bool wants_equal = (filter->comparator == IS_EQUAL) != filter->is_negated;
    return (compare(&filter->operand, &value) == 0) == wants_equal;
}

static void add_limit(struct statement *s, const char *column, enum comparator comparator,
                      struct sql_value value)
{
    if (value.type == SQL_NULL)
        return;
    statement_add(s, " AND ");
    statement_add(s, column);
    statement_add(s, operators[comparator]);
    statement_add(s, "?", value);
}

void range_add_sql(struct statement *s, const char *column, const struct range *range)
{
    if (range_is_one(range)) {
        add_limit(s, column, IS_EQUAL, range->low);
        return;
    }
    add_limit(s, column, range->low_is_open ? IS_GREATER : IS_AT_LEAST, range->low);
    add_limit(s, column, range->high_is_open ? IS_LESS : IS_AT_MOST, range->high);
}
