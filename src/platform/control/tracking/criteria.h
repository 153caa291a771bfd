/* criteria.h: MLflow's search grammar.
 *
 *     filter      [comparison {AND comparison}]
 *     comparison  key (= != < <= > >=) NUMBER  |  key (= != LIKE ILIKE) STRING
 *                 key [NOT] IN (STRING, ...)   |  key IS [NOT] NULL
 *     ordering    key [ASC | DESC]
 *     key         [metrics. | params. | tags. | datasets. | attributes.] name
 *
 * A name may be in back quotes. It or a string may be in single or double ones, and then a quote
 * that is part of it is doubled. The words in capitals take any case. */
#pragma once
#include "platform/control/tracking/tracked.h"

#define CRITERIA_MAX_BYTES MIB
#define CRITERIA_MAX_COMPARISONS 200
#define CRITERIA_MAX_ORDERINGS 20
#define CRITERIA_MAX_PATTERN_BYTES 8000

enum subject {
    SUBJECT_METRIC = VALUE_METRIC,
    SUBJECT_PARAM = VALUE_PARAM,
    SUBJECT_TAG = VALUE_TAG,
    SUBJECT_DATASET,
    SUBJECT_ATTRIBUTE,
};

struct search_key {
    enum subject subject;
    const char *name; /* for an attribute or a data set, its column, which is never a user's text */
    bool is_numeric;
};

enum comparator {
    IS_AT_MOST,
    IS_AT_LEAST,
    IS_UNEQUAL,
    IS_LESS,
    IS_GREATER,
    IS_EQUAL,
    IS_LIKE,
    IS_LIKE_IN_ANY_CASE,
    IS_AMONG,
    IS_NOT_AMONG,
    IS_ABSENT,
    IS_PRESENT,
};

struct comparison {
    struct search_key key;
    enum comparator comparator;
    double number;
    struct slice text; /* a list is a JSON array */
};

struct ordering {
    struct search_key key;
    bool descends;
    const json_t *datasets; /* for a model's metric: as in `struct search`, and in their place */
};

/* Set `kind` and `arena`, and zero the rest. */
struct criteria {
    enum tracked_kind kind;
    struct arena *arena;
    struct comparison comparisons[CRITERIA_MAX_COMPARISONS];
    struct ordering orderings[CRITERIA_MAX_ORDERINGS];
    size_t comparison_count, ordering_count;
};

/* Both take UTF-8, and fail with INVALID_ARGUMENT and the place. */
MUST_USE bool criteria_add_filter(struct criteria *criteria, struct slice filter, struct err *err);
MUST_USE bool criteria_add_ordering(struct criteria *criteria, struct slice ordering,
                                    struct err *err);
