/* filter_sql.h: bound filters (filter.h) as SQL, in which every user's value is a parameter. */
#pragma once
#include "platform/db/filter.h"

/* SQL that is put together at run time. A zeroed one is ready to use. The values are borrowed. */
struct statement {
    struct buf text, values;
    struct arena arena;
};

/* `text` is ours, and the rest are the sql_values of its `?`s. */
#define statement_add(s, text, ...) statement_append(s, text, SQL_VALUES(__VA_ARGS__))
void statement_append(struct statement *s, const char *text, const struct sql_value *values,
                      size_t count);
struct cursor statement_start(struct txn *t, struct statement *s); /* and releases it */

/* Adds " AND" and the filter, unless that is NULL. SQLite chooses no index by it, so whoever wants
 * one used adds a range as well. */
void filter_add_sql(struct statement *s, const struct filter *filter);

/* Both ends are in it, unless they are open. An end that is SQL_NULL is no limit. */
struct range {
    struct sql_value low, high;
    bool low_is_open, high_is_open;
};

/* A range that holds the value of `column` in every row that the filter selects. */
struct range filter_range(struct arena *arena, const struct filter *filter, const char *column);
struct range range_of_one(struct sql_value value);
bool range_is_one(const struct range *range);
bool range_is_all(const struct range *range);
void range_add_sql(struct statement *s, const char *column, const struct range *range);

/* False only if the filter selects no row that has `value` in `column`. */
bool filter_admits(const struct filter *filter, const char *column, struct sql_value value);

/* The first of the tests and groups that every selected row passes. `next` leads to the others. */
const struct filter *filter_requirements(const struct filter *filter);
