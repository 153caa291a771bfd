#include "engine/data/encode.h"

#include <math.h>

#include "base/text.h"

static enum encoded encode_category(const struct column *column, const struct cell *cell,
                                    const struct row *row, struct buf *scratch)
{
    uint32_t found = vocabulary_find(&column->vocabulary, cell, scratch);
    if (found == STRSET_NONE && slice_trim(cell->text).size == 0)
        found = 0;
    row->codes[column->slot] = found == STRSET_NONE ? CODE_UNKNOWN : found + 1;
    return found == STRSET_NONE ? ENCODED_UNSEEN : ENCODED;
}

static enum encoded encode_numeral(const struct column *column, size_t index, struct numeral n,
                                   const struct row *row)
{
    if (n.kind != NUMERAL_NUMBER)
        n.value = column->has_gaps ? NAN : column->mean;
    encode_number(column, index, n.value, row);
    return n.kind == NUMERAL_WORD ? ENCODED_STRAY : ENCODED;
}

static enum encoded encode_tensor(const struct column *column, const struct cell *cell,
                                  const struct row *row)
{
    bool fits = cell->kind == CELL_TENSOR && cell->tensor->count == column->width;
    if (fits && column->offset == 0) {
        memcpy(row->numbers + column->slot, cell->tensor->values, column->width * sizeof(float));
        return ENCODED;
    }
    for (size_t i = 0; i < column->width; i++)
        encode_number(column, i, fits ? cell->tensor->values[i] : column->mean, row);
    return fits ? ENCODED : ENCODED_STRAY;
}

enum encoded encode_cell(const struct column *column, const struct cell *cell,
                         enum decimal_mark mark, const struct row *row, struct buf *scratch)
{
    if (column->kind == COLUMN_CATEGORY)
        return encode_category(column, cell, row, scratch);
    if (column->kind == COLUMN_TENSOR)
        return encode_tensor(column, cell, row);
    return encode_numeral(column, 0, numeral_of_cell(cell, mark), row);
}

enum encoded encode_element(const struct column *column, size_t index, const struct cell *cell,
                            const struct row *row, struct buf *scratch)
{
    bool comma = column->decimal_comma && memchr(cell->text.data, ',', cell->text.size);
    enum decimal_mark mark = comma ? MARK_COMMA : MARK_POINT;
    if (column->kind == COLUMN_CATEGORY)
        return encode_category(column, cell, row, scratch);
    return encode_numeral(column, index, numeral_of_cell(cell, mark), row);
}

enum label_status encode_label(const struct label *label, const struct cell *cell,
                               enum decimal_mark mark, struct buf *scratch, double *value)
{
    uint32_t found;
    if (label->is_numeric) {
        struct numeral n = numeral_of_cell(cell, mark);
        *value = n.value;
        if (n.kind != NUMERAL_NUMBER)
            return LABEL_MISSING;
        if (label->task == TASK_REGRESSION)
            return LABEL_KNOWN;
        found = vocabulary_find_number(&label->classes, n.value);
    } else {
        if (text_normalise(cell->text, scratch).size == 0)
            return LABEL_MISSING;
        found = vocabulary_find(&label->classes, cell, scratch);
    }
    *value = found;
    return found == STRSET_NONE ? LABEL_UNSEEN : LABEL_KNOWN;
}
