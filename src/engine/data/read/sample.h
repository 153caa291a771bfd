/* sample.h: the first records of a delimited file, cut up under one guess at its syntax. */
#pragma once
#include "engine/data/read/dialect.h"

#define SAMPLE_MAX_RECORDS 200

struct sample_record {
    struct cell *fields;
    size_t count, filled;
    size_t numbers;  /* fields that read as numbers */
    size_t expected; /* fields that are among the expected names */
    size_t offset;   /* of the record in the text */
    bool is_comment;
};

/* Blank records and rules are left out. */
struct sample {
    struct csv_syntax syntax;
    struct sample_record records[SAMPLE_MAX_RECORDS];
    size_t count;
    size_t width;       /* the commonest number of fields */
    double consistency; /* the share of records that have it */
    double number_share;
    size_t most_expected; /* in any one record */
    size_t stray_quotes;
    bool too_wide;
    struct arena arena;
};

struct sample *sample_new(struct csv_syntax syntax, struct slice text, bool text_ends_file,
                          const struct strset *expected_names);
void sample_free(struct sample *sample); /* accepts NULL */

/* Finds where the table starts, and fills in the dialect's header and widths. Returns the
 * index of its first record. The sample must not be empty. */
size_t sample_find_table(const struct sample *sample, const struct read_options *options,
                         struct dialect *dialect);
