/* partition.h: deals the rows of a table into training, validation and test sets, in the four ways
 * that Vertex AI has. (split.h is the trainer's own choice of validation rows, by their labels.)
 *
 * The same rows and settings always give the same sets, and memory does not grow with the rows.
 * Each set gets its fraction to within a row, and so does each stratum's part of it. */
#pragma once
#include "engine/data/survey.h"

#define PARTITION_MAX_STRATA 10000 /* later values, and those on under 3 rows, share one */

enum data_set { SET_TRAINING, SET_VALIDATION, SET_TEST, SET_COUNT };

extern const char *const data_set_names[SET_COUNT];

enum partition_method {
    PARTITION_RANDOM,
    PARTITION_STRATIFIED,
    PARTITION_TIMESTAMP,  /* the earliest rows train, and the latest test */
    PARTITION_PREDEFINED, /* the column names the set; UNASSIGNED rows are dealt at random */
};

struct partition_settings {
    enum partition_method method;
    const char *column;          /* for all but the first */
    double fractions[SET_COUNT]; /* add up to 1 */
    uint64_t seed;
};

struct partition_sink {
    bool (*take)(void *context, const struct sheet *sheet, enum data_set set, struct err *err);
    void *context;
};

struct partition_counts {
    uint64_t rows[SET_COUNT];
    uint64_t left_out; /* for want of a time, or of a set's name */
};

/* Gives the sink each row that has a set, in the table's order, and warns of the others. Fails if
 * that is all of them. */
MUST_USE bool partition_table(const struct survey *survey,
                              const struct partition_settings *settings,
                              const struct partition_sink *sink, struct partition_counts *counts,
                              struct err *err);
