#include "platform/control/tracking/criteria.h"

#include <ctype.h>

#include "base/number.h"
#include "base/text.h"

#define EXPERIMENTS (1U << TRACKED_EXPERIMENT)
#define RUNS (1U << TRACKED_RUN)
#define MODELS (1U << TRACKED_MODEL)
#define ALL_KINDS (EXPERIMENTS | RUNS | MODELS)

static const struct prefix {
    const char *word;
    enum subject subject;
    unsigned kinds;
} prefixes[] = {
    {"metrics", SUBJECT_METRIC, RUNS | MODELS},
    {"metric", SUBJECT_METRIC, RUNS | MODELS},
    {"params", SUBJECT_PARAM, RUNS | MODELS},
    {"param", SUBJECT_PARAM, RUNS | MODELS},
    {"parameters", SUBJECT_PARAM, RUNS | MODELS},
    {"parameter", SUBJECT_PARAM, RUNS | MODELS},
    {"tags", SUBJECT_TAG, ALL_KINDS},
    {"tag", SUBJECT_TAG, ALL_KINDS},
    {"datasets", SUBJECT_DATASET, RUNS},
    {"dataset", SUBJECT_DATASET, RUNS},
    {"attributes", SUBJECT_ATTRIBUTE, ALL_KINDS},
    {"attribute", SUBJECT_ATTRIBUTE, ALL_KINDS},
    {"attr", SUBJECT_ATTRIBUTE, ALL_KINDS},
    {"run", SUBJECT_ATTRIBUTE, RUNS},
};

static const struct column {
    const char *word;
    unsigned kinds;
    struct search_key key;
} columns[] = {
    {"name", EXPERIMENTS | MODELS, {SUBJECT_ATTRIBUTE, "name"}},
    {"experiment_id", EXPERIMENTS, {SUBJECT_ATTRIBUTE, "uid"}},
    {"creation_time", EXPERIMENTS | MODELS, {SUBJECT_ATTRIBUTE, "start_time", true}},
    {"last_update_time", EXPERIMENTS, {SUBJECT_ATTRIBUTE, "update_time", true}},
    {"run_id", RUNS, {SUBJECT_ATTRIBUTE, "uid"}},
    {"run_name", RUNS, {SUBJECT_ATTRIBUTE, "name"}},
    {"run name", RUNS, {SUBJECT_ATTRIBUTE, "name"}},
    {"user_id", RUNS, {SUBJECT_ATTRIBUTE, "user"}},
    {"status", RUNS | MODELS, {SUBJECT_ATTRIBUTE, "status"}},
    {"start_time", RUNS, {SUBJECT_ATTRIBUTE, "start_time", true}},
    {"created", RUNS, {SUBJECT_ATTRIBUTE, "start_time", true}},
    {"end_time", RUNS, {SUBJECT_ATTRIBUTE, "end_time", true}},
    {"artifact_uri", RUNS, {SUBJECT_ATTRIBUTE, "artifact_uri"}},
    {"model_id", MODELS, {SUBJECT_ATTRIBUTE, "uid"}},
    {"model_type", MODELS, {SUBJECT_ATTRIBUTE, "model_type"}},
    {"source_run_id", MODELS, {SUBJECT_ATTRIBUTE, "source_run"}},
    {"creation_timestamp", MODELS, {SUBJECT_ATTRIBUTE, "start_time", true}},
    {"creation_timestamp_ms", MODELS, {SUBJECT_ATTRIBUTE, "start_time", true}},
    {"last_updated_timestamp", MODELS, {SUBJECT_ATTRIBUTE, "update_time", true}},
    {"last_updated_timestamp_ms", MODELS, {SUBJECT_ATTRIBUTE, "update_time", true}},
    {"name", RUNS, {SUBJECT_DATASET, "name"}},
    {"digest", RUNS, {SUBJECT_DATASET, "digest"}},
    {"context", RUNS, {SUBJECT_DATASET, "context"}},
};

/* One that starts another comes after it. */
static const char *const spellings[] = {
    [IS_AT_MOST] = "<=",     [IS_AT_LEAST] = ">=",
    [IS_UNEQUAL] = "!=",     [IS_LESS] = "<",
    [IS_GREATER] = ">",      [IS_EQUAL] = "=",
    [IS_LIKE] = "LIKE",      [IS_LIKE_IN_ANY_CASE] = "ILIKE",
    [IS_AMONG] = "IN",       [IS_NOT_AMONG] = "NOT IN",
    [IS_ABSENT] = "IS NULL", [IS_PRESENT] = "IS NOT NULL",
};

struct parser {
    struct criteria *criteria;
    struct slice rest;
    struct err *err;
};

static bool next_is_among(const struct parser *p, const char *characters)
{
    return p->rest.size && *p->rest.data && strchr(characters, *p->rest.data);
}

static void skip_space(struct parser *p)
{
    while (next_is_among(p, " \t\r\n"))
        p->rest = slice_from(p->rest, 1);
}

static bool expected(struct parser *p, const char *what)
{
    skip_space(p);
    return p->rest.size ? err_set(p->err, ERR_INVALID_ARGUMENT, "expected %s at \"%s\"", what,
                                  text_shown(p->rest).text)
                        : err_set(p->err, ERR_INVALID_ARGUMENT, "expected %s at the end", what);
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Takes all the words of `phrase`, or nothing. */
static bool take(struct parser *p, const char *phrase)
{
    struct parser ahead = *p;
    for (struct slice words = slice_of(phrase); words.size;) {
        struct slice word = slice_take_until(&words, ' ');
        skip_space(&ahead);
        if (ahead.rest.size < word.size || strncasecmp(ahead.rest.data, word.data, word.size) != 0)
            return false;
        ahead.rest = slice_from(ahead.rest, word.size);
        if (is_word_character(*word.data) && ahead.rest.size && is_word_character(*ahead.rest.data))
            return false;
    }
    *p = ahead;
    return true;
}

static bool expect_end(struct parser *p, const char *otherwise)
{
    skip_space(p);
    return !p->rest.size || expected(p, otherwise);
}

static bool read_quoted(struct parser *p, struct slice *text)
{
    const char quote = *p->rest.data, *end = p->rest.data + p->rest.size, *at = p->rest.data + 1;
    while (at < end && (*at != quote || (at + 1 < end && at[1] == quote)))
        at += *at == quote ? 2 : 1;
    if (at == end)
        return err_set(p->err, ERR_INVALID_ARGUMENT, "the quote at \"%s\" is never closed",
                       text_shown(p->rest).text);
    char *copy = arena_alloc(p->criteria->arena, (size_t)(at - p->rest.data)), *out = copy;
    for (const char *in = p->rest.data + 1; in < at; in += *in == quote ? 2 : 1)
        *out++ = *in;
    *text = slice_between(copy, out);
    p->rest = slice_between(at + 1, end);
    return true;
}

/* The name ends in a NUL. */
static bool read_name(struct parser *p, bool takes_dots, struct slice *name)
{
    if (next_is_among(p, "`'\""))
        return read_quoted(p, name);
    const char *start = p->rest.data;
    while (p->rest.size && !next_is_among(p, " \t\r\n`'\"<>=!(),;") &&
           (takes_dots || *p->rest.data != '.'))
        p->rest = slice_from(p->rest, 1);
    *name = arena_copy(p->criteria->arena, slice_between(start, p->rest.data));
    return name->size || expected(p, "a key, such as metrics.loss or tags.`my tag`");
}

static bool applies(const struct parser *p, unsigned kinds)
{
    return kinds & 1U << p->criteria->kind;
}

static bool find_subject(struct parser *p, struct slice word, enum subject *subject)
{
    struct nearest nearest = {.word = word};
    for (const struct prefix *row = prefixes; row < prefixes + COUNT_OF(prefixes); row++) {
        if (!applies(p, row->kinds))
            continue;
        *subject = row->subject;
        if (slice_is_word(word, row->word))
            return true;
        nearest_offer(&nearest, slice_of(row->word));
    }
    err_format(p->err, ERR_INVALID_ARGUMENT, "%ss cannot be searched by \"%s\"",
               tracked_noun(p->criteria->kind), text_shown(word).text);
    nearest_suggest(&nearest, p->err);
    return false;
}

static bool find_column(struct parser *p, struct slice word, struct search_key *key)
{
    const char *separator = "; there are ";
    err_format(p->err, ERR_INVALID_ARGUMENT, "a %s has no attribute \"%s\"",
               key->subject == SUBJECT_DATASET ? "data set" : tracked_noun(p->criteria->kind),
               text_shown(word).text);
    for (const struct column *row = columns; row < columns + COUNT_OF(columns); row++) {
        if (!applies(p, row->kinds) || row->key.subject != key->subject)
            continue;
        if (slice_is_word(word, row->word)) {
            *key = row->key;
            return true;
        }
        err_append(p->err, "%s%s", separator, row->word);
        separator = ", ";
    }
    return false;
}

static bool read_key(struct parser *p, struct search_key *key)
{
    struct slice name, prefix = SLICE("attributes");
    skip_space(p);
    if (!read_name(p, false, &name))
        return false;
    if (slice_take_prefix(&p->rest, SLICE("."))) {
        prefix = name;
        if (!read_name(p, true, &name))
            return false;
    } else if (strchr(name.data, '.')) { /* the whole key was in quotes */
        prefix = slice_take_until(&name, '.');
    }
    if (!find_subject(p, prefix, &key->subject))
        return false;
    if (key->subject >= SUBJECT_DATASET)
        return find_column(p, name, key);
    if (p->criteria->kind == TRACKED_RUN && key->subject == SUBJECT_TAG &&
        slice_equal(name, SLICE(RUN_NAME_TAG)))
        *key = (struct search_key){SUBJECT_ATTRIBUTE, "name"};
    else
        *key = (struct search_key){key->subject, name.data, key->subject == SUBJECT_METRIC};
    return true;
}

static bool read_comparator(struct parser *p, struct comparison *c)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        bool is_for_numbers = i <= IS_EQUAL || i >= IS_ABSENT;
        bool is_for_texts = i == IS_UNEQUAL || i >= IS_EQUAL;
        c->comparator = (enum comparator)i;
        if ((c->key.is_numeric ? is_for_numbers : is_for_texts) && take(p, spellings[i]))
            return true;
    }
    return expected(p, c->key.is_numeric
                           ? "=, !=, <, <=, > or >=, as the key is a number,"
                           : "=, !=, LIKE, ILIKE, IN, NOT IN or IS NULL, as the key is text,");
}

static bool read_number(struct parser *p, double *number)
{
    take(p, "+");
    skip_space(p);
    const char *end = p->rest.data + p->rest.size, *after = number_scan(p->rest.data, end, number);
    if (!after || (after < end && is_word_character(*after)))
        return expected(p, "a number");
    p->rest = slice_between(after, end);
    return true;
}

static bool read_string(struct parser *p, struct slice *text)
{
    skip_space(p);
    return next_is_among(p, "'\"") ? read_quoted(p, text) : expected(p, "a value in quotes");
}

/* Python prints a tuple of one as ('a',). */
static bool read_items(struct parser *p, struct buf *array)
{
    for (char before = '[';; before = ',') {
        struct slice item;
        if (!read_string(p, &item))
            return false;
        buf_add_char(array, before);
        json_add_quoted(array, item);
        if (take(p, ", )") || take(p, ")"))
            return true;
        if (!take(p, ","))
            return expected(p, "a comma or a closing bracket");
    }
}

static bool read_list(struct parser *p, struct slice *text)
{
    struct buf array = BUF_WITH_LIMIT(8 * CRITERIA_MAX_BYTES);
    bool ok = (take(p, "(") || expected(p, "a list, such as ('a', 'b'),")) && read_items(p, &array);
    buf_add_char(&array, ']');
    *text = arena_copy(p->criteria->arena, buf_slice(&array));
    ok = ok && buf_check(&array, "a list", p->err);
    buf_fini(&array);
    return ok;
}

static bool read_comparison(struct parser *p, struct comparison *c)
{
    if (!read_key(p, &c->key) || !read_comparator(p, c))
        return false;
    if (c->comparator >= IS_ABSENT)
        return true;
    if (c->comparator >= IS_AMONG)
        return read_list(p, &c->text);
    if (c->key.is_numeric)
        return read_number(p, &c->number);
    return read_string(p, &c->text) &&
           (c->comparator < IS_LIKE || c->text.size <= CRITERIA_MAX_PATTERN_BYTES ||
            err_set(p->err, ERR_INVALID_ARGUMENT, "a pattern may have %d bytes",
                    CRITERIA_MAX_PATTERN_BYTES));
}

static bool read_filter(struct parser *p)
{
    struct criteria *all = p->criteria;
    if (p->rest.size > CRITERIA_MAX_BYTES)
        return err_set(p->err, ERR_INVALID_ARGUMENT, "it is longer than 1 MiB");
    if (!slice_trim(p->rest).size)
        return true;
    do {
        if (all->comparison_count == CRITERIA_MAX_COMPARISONS)
            return err_set(p->err, ERR_INVALID_ARGUMENT, "it may have %d comparisons",
                           CRITERIA_MAX_COMPARISONS);
        if (!read_comparison(p, &all->comparisons[all->comparison_count++]))
            return false;
    } while (take(p, "AND"));
    return expect_end(p, "AND, which alone joins comparisons,");
}

bool criteria_add_filter(struct criteria *criteria, struct slice filter, struct err *err)
{
    return read_filter(&(struct parser){criteria, filter, err}) || err_wrap(err, "the filter");
}

static bool read_ordering(struct parser *p)
{
    struct criteria *all = p->criteria;
    if (all->ordering_count == CRITERIA_MAX_ORDERINGS)
        return err_set(p->err, ERR_INVALID_ARGUMENT, "it may have %d keys", CRITERIA_MAX_ORDERINGS);
    struct ordering *o = &all->orderings[all->ordering_count++];
    if (!read_key(p, &o->key))
        return false;
    if (o->key.subject == SUBJECT_DATASET)
        return err_set(p->err, ERR_INVALID_ARGUMENT, "runs cannot be ordered by their data sets");
    o->descends = !take(p, "ASC") && take(p, "DESC");
    return expect_end(p, "nothing but ASC or DESC");
}

bool criteria_add_ordering(struct criteria *criteria, struct slice ordering, struct err *err)
{
    return read_ordering(&(struct parser){criteria, ordering, err}) || err_wrap(err, "order_by");
}
