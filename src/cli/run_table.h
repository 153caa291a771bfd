/* run_table.h: records (run_record.h) side by side: a row for each, and a column for each key. */
#pragma once
#include "base/arena.h"
#include "base/json.h"

struct run_column {
    const char *section; /* "params" or "metrics" */
    const char *key;     /* lasts as long as the table */
};

struct run_table {
    json_t *records;
    struct run_column *columns; /* parameters and then metrics, each in order of key */
    size_t column_count;
    size_t alike_count; /* of columns that were dropped as the same in every row */
    struct arena arena;
};

void run_table_init(struct run_table *table, json_t *records); /* which it goes on to change */
void run_table_fini(struct run_table *table);

/* A word is params.KEY, metrics.KEY, or a KEY that is a metric's or else a parameter's. Fails with
 * INVALID_ARGUMENT and the nearest match. */
MUST_USE bool run_table_find(const struct run_table *table, struct slice word,
                             struct run_column *column, struct err *err);

/* Numbers come first, then words, then NaN, and last the rows without a value. */
void run_table_sort(struct run_table *table, struct run_column by, bool descends);
void run_table_keep_having(struct run_table *table, struct run_column column);
void run_table_keep_first(struct run_table *table, size_t count);

/* `list` is words for run_table_find, with commas between. */
MUST_USE bool run_table_pick_columns(struct run_table *table, struct slice list, struct err *err);
/* Of a single row it keeps them all. `kept` stays in any case, and may be zeroed. */
void run_table_drop_alike(struct run_table *table, struct run_column kept);

void run_table_print(const struct run_table *table);
void run_table_print_csv(const struct run_table *table);
json_t *run_table_to_json(const struct run_table *table); /* new */
