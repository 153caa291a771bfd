/* grid.h: text in aligned columns, for people. Cells are made safe for a terminal. */
#pragma once
#include <stdio.h>

#include "base/buf.h"

#define GRID_MAX_COLUMNS 10

struct grid {
    const char *alignment; /* 'l' or 'r' for each column */
    struct buf cells;      /* each ends in a NUL */
    size_t cell_count;
    size_t widths[GRID_MAX_COLUMNS];
};

#define GRID(columns) ((struct grid){.alignment = (columns), .cells = BUF_WITH_LIMIT(GIB)})

/* Cells fill each row from the left. */
PRINTF_LIKE(2) void grid_add(struct grid *grid, const char *format, ...);
void grid_add_all(struct grid *grid, const char *const cells[]); /* a whole row */
void grid_print(struct grid *grid, FILE *out);                   /* and releases it */
