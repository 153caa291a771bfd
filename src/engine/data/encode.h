/* encode.h: cells into a row, by a schema. */
#pragma once
#include "engine/data/schema.h"

enum encoded {
    ENCODED,
    ENCODED_STRAY,  /* not a number, or a tensor of another shape; encoded as if empty */
    ENCODED_UNSEEN, /* not in the vocabulary; encoded as CODE_UNKNOWN */
};

/* An empty cell stays a gap if training saw gaps in the column. Otherwise it is filled with the
 * training mean, or the most frequent category. `scratch` is a VOCABULARY_SCRATCH. */
enum encoded encode_cell(const struct column *column, const struct cell *cell,
                         enum decimal_mark mark, const struct row *row, struct buf *scratch);

/* One value that arrives on its own, as in a request, with no file around it to settle its decimal
 * mark: a comma is one only if it was in training. `index` is its place within a tensor. */
enum encoded encode_element(const struct column *column, size_t index, const struct cell *cell,
                            const struct row *row, struct buf *scratch);

/* Element `index` of a number or tensor column. False if it is too large to hold. */
static inline bool encode_number(const struct column *column, size_t index, double value,
                                 const struct row *row)
{
    row->numbers[column->slot + index] = (float)(value - column->offset);
    return value >= -NUMERAL_LARGEST && value <= NUMERAL_LARGEST;
}

enum label_status { LABEL_KNOWN, LABEL_MISSING, LABEL_UNSEEN };

/* Gives the class number, or the regression value in its own units. */
enum label_status encode_label(const struct label *label, const struct cell *cell,
                               enum decimal_mark mark, struct buf *scratch, double *value);
