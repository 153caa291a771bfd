/* cell.h: one value of one row, as any reader or request delivers it. */
#pragma once
#include <stdint.h>

#include "base/json_scan.h"
#include "base/slice.h"

#define TABLE_MAX_COLUMNS 100000
#define TABLE_MAX_ROW_BYTES (16 * MIB)
#define TABLE_MAX_NAME_BYTES KIB
#define TENSOR_MAX_RANK 4
#define TENSOR_MAX_VALUES MIB

enum cell_kind {
    CELL_ABSENT, /* a JSON record without this key; reads as empty */
    CELL_TEXT,
    CELL_LITERAL, /* JSON's true, false or null; reads as text, and null as empty */
    CELL_NUMBER,  /* typed as a number by its format, so no spelling needs guessing */
    CELL_TENSOR,
};

struct tensor {
    size_t rank, shape[TENSOR_MAX_RANK];
    size_t count;
    bool is_bytes; /* every value is a whole number from 0 to 255 */
    const float *values;
};

struct cell {
    enum cell_kind kind;
    struct slice text; /* UTF-8; for a number, as it was written */
    union {
        double number;
        const struct tensor *tensor;
    };
};

/* Where a row came from. */
struct place {
    const char *file;
    const char *unit; /* "line" or "item" */
    uint64_t number;  /* from 1 */
};

#define PLACE_FORMAT "%s %s %llu"
#define PLACE_ARGS(place) (place).file, (place).unit, (unsigned long long)(place).number

/* Something that may happen on many rows, and is reported once. */
struct tally {
    uint64_t count;
    struct place first;
};

static inline bool char_is_in(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

/* Returns true the first time. */
static inline bool tally_add(struct tally *tally, struct place place)
{
    if (tally->count == 0)
        tally->first = place;
    return ++tally->count == 1;
}

static inline struct cell cell_of_text(struct slice text)
{
    return (struct cell){.kind = CELL_TEXT, .text = text};
}

static inline struct cell cell_of_scalar(const struct json_scalar *scalar)
{
    /* Python writes a missing value as a bare NaN, in a column of any type. */
    bool is_number = scalar->kind == SCALAR_NUMBER;
    if (scalar->kind == SCALAR_NULL || (is_number && scalar->number != scalar->number))
        return (struct cell){.kind = CELL_LITERAL, .text = SLICE("")};
    if (is_number)
        return (struct cell){.kind = CELL_NUMBER, .text = scalar->text, .number = scalar->number};
    return (struct cell){scalar->kind == SCALAR_STRING ? CELL_TEXT : CELL_LITERAL, scalar->text};
}
