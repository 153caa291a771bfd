#include "cli/run_table.h"

#include <math.h>

#include "base/mem.h"
#include "base/number.h"
#include "base/strset.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "cli/run_record.h"
#include "engine/data/row_writer.h"
#include "platform/control/tracking/tracked.h"

#define SHOWN_DIGITS 6
#define WIDEST_CELL 40 /* in bytes */

static const char *const facts[] = {"id", "name", "experiment", "source", "status", "startTime"};

static int compare_columns(const void *a, const void *b)
{
    return strcmp(((const struct run_column *)a)->key, ((const struct run_column *)b)->key);
}

static void add_section(struct run_table *table, const char *section)
{
    struct strset keys = {0};
    size_t i, first = table->column_count;
    const char *key;
    json_t *record, *value;
    json_array_foreach(table->records, i, record)
        json_object_foreach(json_object_get(record, section), key, value)
            strset_add(&keys, slice_of(key));
    table->column_count += keys.count;
    table->columns =
        mem_resize(table->columns, first, table->column_count + 1, sizeof *table->columns);
    for (i = 0; i < keys.count; i++)
        table->columns[first + i] =
            (struct run_column){section, arena_copy(&table->arena, keys.items[i]).data};
    qsort(table->columns + first, keys.count, sizeof *table->columns, compare_columns);
    strset_fini(&keys);
}

void run_table_init(struct run_table *table, json_t *records)
{
    *table = (struct run_table){records};
    add_section(table, "params");
    add_section(table, "metrics");
}

void run_table_fini(struct run_table *table)
{
    free(table->columns);
    arena_fini(&table->arena);
}

static json_t *cell_of(const json_t *record, struct run_column column)
{
    return json_object_get(json_object_get(record, column.section), column.key);
}

static bool is_metric(struct run_column column)
{
    return strcmp(column.section, "metrics") == 0;
}

bool run_table_find(const struct run_table *table, struct slice word, struct run_column *column,
                    struct err *err)
{
    struct nearest nearest = {.word = word};
    for (size_t i = table->column_count; i-- > 0;) {
        *column = table->columns[i];
        struct slice key = slice_of(column->key), rest = word;
        if (slice_equal(word, key) ||
            (slice_take_prefix(&rest, slice_of(column->section)) &&
             slice_take_prefix(&rest, SLICE(".")) && slice_equal(rest, key)))
            return true;
        nearest_offer(&nearest, key);
    }
    err_format(err, ERR_INVALID_ARGUMENT, "none of these has a metric or a parameter \"%s\"",
               text_shown(word).text);
    nearest_suggest(&nearest, err);
    return false;
}

struct sorted_row {
    enum { HAS_NUMBER, HAS_WORD, HAS_NAN, HAS_NOTHING } rank;
    double number;
    const char *word;
    int direction;
    size_t position;
    json_t *record;
};

static int compare_rows(const void *left, const void *right)
{
    const struct sorted_row *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    int order = a->rank == HAS_WORD ? strcmp(a->word, b->word)
                                    : (a->number > b->number) - (a->number < b->number);
    return order ? order * a->direction : a->position < b->position ? -1 : 1;
}

void run_table_sort(struct run_table *table, struct run_column by, bool descends)
{
    size_t count = json_array_size(table->records);
    struct sorted_row *rows = NEW_ARRAY(struct sorted_row, count + 1);
    for (size_t i = 0; i < count; i++) {
        json_t *record = json_incref(json_array_get(table->records, i));
        const json_t *value = cell_of(record, by);
        struct sorted_row *row = &rows[i];
        *row = (struct sorted_row){HAS_NOTHING,       0, json_slice(value).data,
                                   descends ? -1 : 1, i, record};
        if (json_read_real(value, &row->number))
            row->rank = isnan(row->number) ? HAS_NAN : HAS_NUMBER;
        else if (value)
            row->rank = HAS_WORD;
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(table->records, i, rows[i].record);
    free(rows);
}

static bool is_used(const struct run_table *table, struct run_column column)
{
    for (size_t i = 0; i < json_array_size(table->records); i++)
        if (cell_of(json_array_get(table->records, i), column))
            return true;
    return false;
}

void run_table_keep_having(struct run_table *table, struct run_column column)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(table->records); i++)
        if (cell_of(json_array_get(table->records, i), column))
            json_array_set(table->records, count++, json_array_get(table->records, i));
    run_table_keep_first(table, count);
}

void run_table_keep_first(struct run_table *table, size_t count)
{
    while (json_array_size(table->records) > count)
        json_array_remove(table->records, json_array_size(table->records) - 1);
}

bool run_table_pick_columns(struct run_table *table, struct slice list, struct err *err)
{
    struct run_column *picked = NEW_ARRAY(struct run_column, list.size + 1);
    size_t count = 0;
    bool ok = true;
    for (struct slice word; ok && take_list_item(&list, &word);)
        ok = run_table_find(table, word, &picked[count++], err);
    free(table->columns);
    table->columns = picked;
    table->column_count = count;
    return ok;
}

/* One client's 0.00001 is another's 1e-05, and 3 another's 3.0. */
static bool is_same(const json_t *a, const json_t *b)
{
    double x, y;
    return json_equal(a, b) ||
           (json_read_real(a, &x) && json_read_real(b, &y) && x == y && fabs(x) < 0x1p53);
}

static bool is_alike(const struct run_table *table, struct run_column column)
{
    const json_t *first = cell_of(json_array_get(table->records, 0), column);
    for (size_t i = 1; i < json_array_size(table->records); i++)
        if (!is_same(first, cell_of(json_array_get(table->records, i), column)))
            return false;
    return json_array_size(table->records) > 1;
}

void run_table_drop_alike(struct run_table *table, struct run_column kept)
{
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        struct run_column column = table->columns[i];
        if (column.key != kept.key && is_alike(table, column))
            table->alike_count++;
        else if (is_used(table, column))
            table->columns[count++] = column;
    }
    table->column_count = count;
}

static void add_cut(struct grid *grid, struct slice text)
{
    bool is_long = text.size > WIDEST_CELL;
    if (is_long)
        text.size = text_utf8_prefix((struct slice){text.data, WIDEST_CELL - 3});
    grid_add(grid, "%.*s%s", (int)text.size, text.data, is_long ? "..." : "");
}

static void add_value(struct grid *grid, const json_t *value)
{
    if (json_is_number(value))
        grid_add(grid, "%s", number_format(json_number_value(value), SHOWN_DIGITS).text);
    else
        add_cut(grid, value ? json_slice(value) : SLICE("-"));
}

static void print_block(const struct run_table *table, const struct run_column *columns,
                        size_t count)
{
    char alignment[GRID_MAX_COLUMNS + 1] = "ll";
    for (size_t i = 0; i < count; i++)
        alignment[2 + i] = is_metric(columns[i]) ? 'r' : 'l';
    struct grid grid = GRID(alignment);
    grid_add(&grid, "RUN");
    grid_add(&grid, "ID");
    for (size_t i = 0; i < count; i++)
        grid_add(&grid, "%s", columns[i].key);
    for (size_t row = 0; row < json_array_size(table->records); row++) {
        const json_t *record = json_array_get(table->records, row);
        add_cut(&grid, slice_of(json_get_string(record, "name")));
        grid_add(&grid, "%.*s", run_record_id_width(record), json_get_string(record, "id"));
        for (size_t i = 0; i < count; i++)
            add_value(&grid, cell_of(record, columns[i]));
    }
    grid_print(&grid, stdout);
}

/* Many columns go in several blocks, each of which names the rows again. */
void run_table_print(const struct run_table *table)
{
    size_t done = 0;
    do {
        size_t count = MIN(table->column_count - done, GRID_MAX_COLUMNS - 2);
        if (done)
            putchar('\n');
        print_block(table, table->columns + done, count);
        done += count;
    } while (done < table->column_count);
}

/* Takes `text`. */
static void add_field(struct buf *line, bool is_first, json_t *text)
{
    row_writer_add_cell(&(struct row_writer){.separator = ','}, line, is_first, SLICE(""),
                        &(struct cell){CELL_TEXT, json_slice(text)});
    json_decref(text);
}

/* With no record, it is the heading. */
static void print_record(const struct run_table *table, const json_t *record)
{
    struct buf line = BUF_WITH_LIMIT(GIB);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        add_field(&line, i == 0,
                  json_string(record ? json_get_string(record, facts[i]) : facts[i]));
    for (size_t i = 0; i < table->column_count; i++) {
        struct run_column column = table->columns[i];
        json_t *value = cell_of(record, column);
        add_field(&line, false,
                  !record ? json_sprintf("%s.%s", column.section, column.key)
                  : value ? param_to_text(value)
                          : NULL);
    }
    puts(buf_string(&line));
    buf_fini(&line);
}

void run_table_print_csv(const struct run_table *table)
{
    print_record(table, NULL);
    for (size_t i = 0; i < json_array_size(table->records); i++)
        print_record(table, json_array_get(table->records, i));
}

json_t *run_table_to_json(const struct run_table *table)
{
    json_t *runs = json_array();
    for (size_t row = 0; row < json_array_size(table->records); row++) {
        const json_t *record = json_array_get(table->records, row);
        json_t *run = json_object();
        for (size_t i = 0; i < COUNT_OF(facts); i++)
            json_object_set(run, facts[i], json_object_get(record, facts[i]));
        json_object_update_new(run, json_pack("{s{} s{}}", "params", "metrics"));
        for (size_t i = 0; i < table->column_count; i++) {
            struct run_column column = table->columns[i];
            json_object_set(json_object_get(run, column.section), column.key,
                            cell_of(record, column));
        }
        json_array_append_new(runs, run);
    }
    return json_pack("{so}", "runs", runs);
}
