#include "cli/labelled_rows.h"

#include <math.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/number.h"
#include "base/rng.h"
#include "cli/command.h"
#include "engine/data/survey.h"
#include "platform/control/rollout/plan.h"

#define MAX_VALUES 500000
#define LARGEST_WHOLE 0x1p53

struct gathering {
    const struct survey *survey;
    uint32_t target;
    bool *is_left_out; /* for each column */
    struct labelled out;

    struct rng rng;
    uint64_t wanted, remaining; /* rows */
    struct tally unlabelled;
};

static json_t *new_number(double value)
{
    bool is_whole = value == floor(value) && fabs(value) < LARGEST_WHOLE;
    return is_whole ? json_integer((json_int_t)value) : json_of_double(value);
}

static json_t *new_tensor(const float *values, const size_t *shape, size_t rank, size_t count)
{
    if (rank == 0)
        return new_number(*values);
    json_t *array = json_array();
    for (size_t i = 0; i < *shape; i++)
        json_array_append_new(
            array, new_tensor(values + i * (count / *shape), shape + 1, rank - 1, count / *shape));
    return array;
}

static json_t *new_value(const struct cell *cell, const struct column_survey *column)
{
    if (cell->kind == CELL_TENSOR)
        return new_tensor(cell->tensor->values, cell->tensor->shape, cell->tensor->rank,
                          cell->tensor->count);
    if (cell->kind == CELL_NUMBER || survey_guess_kind(column) == COLUMN_NUMBER) {
        struct numeral numeral = numeral_of_cell(cell, column->mark);
        return numeral.kind == NUMERAL_NUMBER ? new_number(numeral.value) : json_null();
    }
    struct slice text = slice_trim(cell->text);
    if (text.size == 0)
        return json_null();
    return cell->kind == CELL_LITERAL ? json_boolean(*text.data == 't') : json_of_slice(text);
}

static bool gather_row(void *context, const struct sheet *sheet, struct err *err)
{
    struct gathering *g = context;
    const struct column_survey *columns = g->survey->columns;
    json_t *label = new_value(&sheet->cells[g->target], &columns[g->target]);
    if (json_is_null(label))
        tally_add(&g->unlabelled, sheet->place);

    /* Knuth's selection sampling, which keeps every row when all are wanted. */
    if (rng_below(&g->rng, g->remaining--) < g->wanted && !json_is_null(label)) {
        g->wanted--;
        json_t *row = json_array();
        for (size_t i = 0; i < g->survey->column_count; i++)
            if (!g->is_left_out[i])
                json_array_append_new(row, new_value(&sheet->cells[i], &columns[i]));
        json_array_append_new(g->out.rows, row);
        json_array_append(g->out.labels, label);
    }
    json_decref(label);
    return true;
}

static bool choose_columns(struct gathering *g, const char *target, const char *ignore,
                           struct err *err)
{
    const struct table *table = g->survey->table;
    if (!table_require_column(table, slice_of(target), &g->target, err))
        return err_wrap(err, "--target");
    g->is_left_out[g->target] = true;
    g->is_left_out[0] |= table->sheet.first_is_unnamed;
    struct slice list = slice_of(ignore ? ignore : ""), name;
    for (uint32_t index; take_list_item(&list, &name); g->is_left_out[index] = true)
        if (!table_require_column(table, name, &index, err))
            return err_wrap(err, "--ignore");

    size_t width = 0;
    for (uint32_t i = 0; i < g->survey->column_count; i++) {
        const struct column_survey *column = &g->survey->columns[i];
        if ((!g->is_left_out[i] || i == g->target) && survey_guess_kind(column) == COLUMN_NUMBER &&
            !survey_check_numbers(g->survey, i, false, err))
            return false;
        if (g->is_left_out[i])
            continue;
        json_array_append_new(g->out.columns, json_of_slice(table->sheet.names.items[i]));
        width += MAX(column->tensor.count, 1);
    }
    g->remaining = g->survey->rows;
    g->wanted = MIN(LABELLED_MAX_ROWS, MAX_VALUES / MAX(width, 1));
    return true;
}

static void fit_limit(struct gathering *g, const json_t *whole)
{
    while (json_array_size(g->out.rows) &&
           json_dumpb(whole, NULL, 0, JSON_COMPACT) > LABELLED_MAX_BYTES) {
        for (size_t count = DIV_CEIL(json_array_size(g->out.rows), 4); count; count--) {
            size_t index = rng_below(&g->rng, json_array_size(g->out.rows));
            json_array_remove(g->out.rows, index);
            json_array_remove(g->out.labels, index);
        }
    }
}

static void report(const struct gathering *g)
{
    uint64_t labelled = g->survey->rows - g->unlabelled.count;
    if (g->unlabelled.count)
        log_warning("Left out %s without a label; the first is " PLACE_FORMAT,
                    g->unlabelled.count == 1 ? "the row" : "the rows",
                    PLACE_ARGS(g->unlabelled.first));
    if (json_array_size(g->out.rows) < labelled)
        log_info("Using a sample of %s of the %s labelled rows",
                 number_with_commas(json_array_size(g->out.rows)).text,
                 number_with_commas(labelled).text);
}

static json_t *gather(const struct survey *survey, const char *target, const char *ignore,
                      struct err *err)
{
    struct gathering g = {
        .survey = survey,
        .is_left_out = NEW_ARRAY(bool, survey->column_count + 1),
        .out = {json_array(), json_array(), json_array()},
        .rng = rng_stream(0, RNG_SAMPLE, 0),
    };
    json_t *whole = json_pack("{so so so}", "columns", g.out.columns, "rows", g.out.rows, "labels",
                              g.out.labels);
    survey_report(survey);
    bool ok =
        choose_columns(&g, target, ignore, err) && table_read(survey->table, gather_row, &g, err);
    if (ok) {
        fit_limit(&g, whole);
        report(&g);
        ok = labelled_read(whole, &g.out, err) || err_wrap(err, "%s", survey->table->source.name);
    }
    free(g.is_left_out);
    if (ok)
        return whole;
    json_decref(whole);
    return NULL;
}

json_t *labelled_rows_read(const char *data, const char *target, const char *ignore,
                           const struct read_options *options, struct err *err)
{
    struct table *table = table_open(data, PART_TEST, options, err);
    struct survey *survey = table ? survey_table(table, NULL, NULL, err) : NULL;
    json_t *rows = survey ? gather(survey, target, ignore, err) : NULL;
    survey_free(survey);
    table_close(table);
    return rows;
}
