/* table.h: the rows of one or more files, in any format that we read, as cells under named
 * columns. It streams, so memory does not grow with the rows, and it can be read again and again.
 *
 * JSON records may bring new columns at any point in the first pass. Columns keep their numbers. */
#pragma once
#include "engine/data/read/reader.h"

/* Which part of a folder of IDX files to read. Other data has no parts. */
enum table_part { PART_TRAINING, PART_TEST };

struct table {
    struct sheet sheet;
    struct dialect dialect; /* of the first file */
    struct read_options options;
    struct source source;
    size_t file_count;  /* the first so many of the source's files */
    bool has_test_part; /* it is a folder of IDX files with both parts */

    size_t next_file;
    struct reader *reader;
    struct text_stream stream;
};

/* Borrows `name` and what the options point to. The columns of a delimited file are known now. */
MUST_USE struct table *table_open(const char *name, enum table_part part,
                                  const struct read_options *options, struct err *err);
/* The files of several names as one table, each file once. Only the first may be a pipe. */
MUST_USE struct table *table_open_all(const char *const *names, size_t count, enum table_part part,
                                      const struct read_options *options, struct err *err);
void table_close(struct table *table); /* accepts NULL */

/* Reads every row in turn into `table->sheet`, and calls `visit`, which fails to stop it. Also
 * fails with CANCELLED when a signal has asked the process to stop. */
typedef bool row_visitor(void *context, const struct sheet *sheet, struct err *err);
MUST_USE bool table_read(struct table *table, row_visitor *visit, void *context, struct err *err);

/* Finds a column by its exact name, or else by the one name that differs only in case or width.
 * Returns STRSET_NONE if there is none. */
uint32_t table_find_column(const struct table *table, struct slice name);
/* The same, failing with NOT_FOUND and the nearest name. */
MUST_USE bool table_require_column(const struct table *table, struct slice name, uint32_t *index,
                                   struct err *err);

/* Of the contents of its files, whatever they are called. */
MUST_USE bool table_checksum(const struct table *table, uint64_t *checksum, uint64_t *size_bytes,
                             struct err *err);

/* Adds `name` to a set for read_options.expected_names. */
void expect_name(struct strset *names, struct slice name);
