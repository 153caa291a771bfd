#include "cli/grid.h"

#include <stdarg.h>

#include "base/text.h"

void grid_add(struct grid *grid, const char *format, ...)
{
    char text[KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    size_t start = grid->cells.size, column = grid->cell_count++ % strlen(grid->alignment);
    text_add_printable(&grid->cells, slice_of(text));
    size_t width = text_width(slice_from(buf_slice(&grid->cells), start));
    grid->widths[column] = MAX(grid->widths[column], width);
    buf_add_char(&grid->cells, '\0');
}

void grid_add_all(struct grid *grid, const char *const cells[])
{
    for (size_t i = 0; grid->alignment[i]; i++)
        grid_add(grid, "%s", cells[i]);
}

void grid_print(struct grid *grid, FILE *out)
{
    size_t columns = strlen(grid->alignment);
    int owed = 0; /* spaces are held back, so that no line ends in them */
    struct slice rest = buf_slice(&grid->cells);
    for (size_t i = 0; rest.size; i++) {
        struct slice cell = slice_take_until(&rest, '\0');
        int padding = (int)(grid->widths[i % columns] - text_width(cell));
        bool right = grid->alignment[i % columns] == 'r';
        owed += 2 + (right ? padding : 0);
        if (cell.size) {
            fprintf(out, "%*s%s", owed, "", cell.data);
            owed = 0;
        }
        owed += right ? 0 : padding;
        if (i % columns == columns - 1) {
            fputc('\n', out);
            owed = 0;
        }
    }
    buf_fini(&grid->cells);
}
