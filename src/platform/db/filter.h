/* filter.h: the language of Google's list filters (AIP-160) and of Cloud Logging's queries.
 *
 *     state=JOB_STATE_FAILED labels.team:* -display_name:"test_*" create_time>2024-01-01
 *
 * A filter is parsed into a tree, bound to the fields of what it selects, and then written as SQL
 * (filter_sql.h). Failures are INVALID_ARGUMENT, and give the column.
 *
 * In a tree only tests are negated, and a group has two or more parts, none of its own kind. */
#pragma once
#include "base/arena.h"
#include "platform/db/db.h"

#define FILTER_MAX_BYTES 20000 /* as in Cloud Logging */
#define FILTER_MAX_TESTS 200
#define FILTER_MAX_DEPTH 10 /* of parentheses; SQLite's parser has a small stack */
#define FILTER_MAX_PATH 12  /* names joined by dots */
#define FILTER_MAX_VALUE_BYTES 4096
#define FILTER_MAX_WILDCARDS 16
#define FILTER_MAX_LISTS 2 /* that one path goes through */

enum comparator { IS_EQUAL, IS_UNEQUAL, IS_LESS, IS_AT_MOST, IS_GREATER, IS_AT_LEAST, HAS, IS_SET };

enum filter_type {
    FILTER_TEXT, /* `:` finds a part of it; for the other types that is `=` */
    FILTER_WORD, /* text that is compared whole */
    FILTER_ENUM, /* a word that has no order */
    FILTER_NUMBER,
    FILTER_DURATION,
    FILTER_BOOLEAN,
    FILTER_TIME,
    FILTER_OPAQUE, /* only `:*` applies */
};

/* Where a test finds its value. One that is absent fails every comparison, `!=` too. */
struct filter_field {
    enum filter_type type;
    const char *sql;      /* an expression of ours, which never holds a user's text */
    const char *argument; /* for the one `?` in it, if it has one */
    bool ignores_case;

    /* If `sql` gives a JSON document: the paths to each list on the way, each from an element of
     * the one before, and the path that remains. A test passes if any element does. */
    const char *lists[FILTER_MAX_LISTS], *json_path;
    bool has_default; /* an absent value counts as empty, or as 0 */
    bool is_untyped;  /* a value of another type than `type` counts as absent */
};

struct filter_place {
    unsigned line, column; /* from 1 */
};

struct filter {
    enum { FILTER_ALL, FILTER_ANY, FILTER_TEST } kind;
    struct filter *first, *next; /* a group's parts, and the next part of the same group */

    /* The rest is for a test. */
    struct filter_place place;
    bool is_negated;
    const char *path[FILTER_MAX_PATH];
    size_t path_size; /* 0 for a bare word, whose comparator is HAS */
    enum comparator comparator;
    const char *value; /* without quotes and escapes */
    bool is_quoted;
    /* If the value has a star that was not escaped: itself as a pattern for GLOB, and the size of
     * what comes before that star. */
    const char *pattern;
    size_t prefix_size;

    struct filter_field field; /* these two once it is bound */
    struct sql_value operand;
};

/* The tree lives in `arena`. A text with nothing in it gives NULL, which selects everything. */
MUST_USE bool filter_parse(struct arena *arena, const char *text, struct filter **filter,
                           struct err *err);

/* The same for a language that has one function, whose call f(x) is read as f:x. */
MUST_USE bool filter_parse_calls(struct arena *arena, const char *text, const char *function,
                                 struct filter **filter, struct err *err);

/* A filter that asks for both. Either may be NULL; neither is of use afterwards. */
struct filter *filter_both(struct arena *arena, struct filter *a, struct filter *b);

/* Sets a test's field from its path, and may reword its comparator and value. */
typedef bool filter_resolver(const void *context, struct arena *arena, struct filter *test,
                             struct err *err);

/* Resolves each test, and reads its value as the field's type asks. */
MUST_USE bool filter_bind(struct arena *arena, struct filter *filter, filter_resolver *resolve,
                          const void *context, struct err *err);

bool filter_blame(struct filter_place place, struct err *err); /* adds the place; returns false */
