#include "engine/data/fit.h"

#include <math.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/rng.h"
#include "base/sort.h"

#define SAMPLE_MAX_ROWS ((size_t)2048)
#define SAMPLE_MAX_VALUES MIB

/* Values that first appear after these are reached count as unknown. */
#define CATEGORY_MAX_VALUES 1000000
#define CATEGORIES_MAX_BYTES (512 * MIB)
#define BYTES_TO_COUNT_A_VALUE 64

#define KEEP_EVERY_VALUE_UP_TO 64
#define COMMON_LEAST_ROWS 5
#define COMMON_MAX_VALUES 1000

/* Sums are taken from the first value, so that a large mean cannot swamp the variance. */
struct moments {
    uint64_t count;
    double origin, sum, squares;
};

struct column_fit {
    struct column *column;
    uint32_t source;
    enum decimal_mark mark;
    struct moments moments;
    double *sample; /* of a uniform choice of rows, the same for every column */
    struct strset values;
    uint64_t *counts;
    bool overflowed;
};

struct fit {
    struct schema *schema;
    struct column_fit *columns;
    size_t column_count;
    uint64_t rows;
    struct moments label;
    size_t sample_rows, category_bytes;
    struct rng rng;
    struct buf scratch;
};

static void moments_add(struct moments *m, double value)
{
    if (m->count++ == 0)
        m->origin = value;
    m->sum += value - m->origin;
    m->squares += (value - m->origin) * (value - m->origin);
}

static void moments_add_tensor(struct moments *m, const struct tensor *tensor)
{
    enum { WAYS = 8 }; /* independent sums, which the compiler can vectorise */
    double sums[WAYS] = {0}, squares[WAYS] = {0};
    size_t whole = (tensor->count - 1) / WAYS * WAYS;
    for (size_t i = whole; i < tensor->count; i++)
        moments_add(m, tensor->values[i]);
    for (size_t i = 0; i < whole; i += WAYS) {
        for (size_t j = 0; j < WAYS; j++) {
            double distance = tensor->values[i + j] - m->origin;
            sums[j] += distance;
            squares[j] += distance * distance;
        }
    }
    for (size_t j = 0; j < WAYS; j++) {
        m->sum += sums[j];
        m->squares += squares[j];
    }
    m->count += whole;
}

static double mean_of(const struct moments *m)
{
    return m->origin + m->sum / (double)MAX(m->count, 1);
}

static double deviation_of(const struct moments *m)
{
    double count = (double)MAX(m->count, 1), drift = m->sum / count;
    return sqrt(fmax(0, m->squares / count - drift * drift));
}

struct fit *fit_new(struct schema *schema, const struct binding *binding, uint64_t seed)
{
    struct fit *fit = NEW(struct fit);
    *fit = (struct fit){
        .schema = schema,
        .columns = NEW_ARRAY(struct column_fit, binding->input_count),
        .column_count = binding->input_count,
        .sample_rows = CLAMP(SAMPLE_MAX_VALUES / MAX(binding->input_count, 1), 64, SAMPLE_MAX_ROWS),
        .rng = rng_stream(seed, RNG_QUANTILES, 0),
        .scratch = VOCABULARY_SCRATCH,
    };
    for (size_t i = 0; i < fit->column_count; i++) {
        const struct bound_column *bound = &binding->inputs[i];
        struct column_fit *c = &fit->columns[i];
        c->column = &schema->columns[bound->column - schema->columns];
        c->source = bound->source;
        c->mark = bound->mark;
        if (c->column->kind == COLUMN_NUMBER)
            c->sample = NEW_ARRAY(double, fit->sample_rows);
    }
    return fit;
}

void fit_free(struct fit *fit)
{
    if (!fit)
        return;
    for (size_t i = 0; i < fit->column_count; i++) {
        free(fit->columns[i].sample);
        free(fit->columns[i].counts);
        strset_fini(&fit->columns[i].values);
    }
    free(fit->columns);
    buf_fini(&fit->scratch);
    free(fit);
}

static void count_category(struct fit *fit, struct column_fit *c, struct slice text)
{
    text = text_normalise(text, &fit->scratch);
    uint32_t index = strset_find(&c->values, text);
    if (index == STRSET_NONE) {
        c->overflowed |=
            c->values.count == CATEGORY_MAX_VALUES || (fit->category_bytes > CATEGORIES_MAX_BYTES &&
                                                       c->values.count >= KEEP_EVERY_VALUE_UP_TO);
        if (c->overflowed)
            return;
        fit->category_bytes += text.size + BYTES_TO_COUNT_A_VALUE;
        index = strset_add(&c->values, text);
        if ((index & (index - 1)) == 0)
            c->counts = mem_resize(c->counts, index, 2 * (size_t)index + 1, sizeof *c->counts);
    }
    c->counts[index]++;
}

void fit_add_row(struct fit *fit, const struct sheet *sheet, double label)
{
    /* Reservoir sampling (Vitter, 1985, algorithm R). */
    uint64_t slot = fit->rows < fit->sample_rows ? fit->rows : rng_below(&fit->rng, fit->rows + 1);
    fit->rows++;
    moments_add(&fit->label, label);

    for (size_t i = 0; i < fit->column_count; i++) {
        struct column_fit *c = &fit->columns[i];
        const struct cell *cell = &sheet->cells[c->source];
        if (c->column->kind == COLUMN_CATEGORY) {
            count_category(fit, c, cell->text);
        } else if (c->column->kind == COLUMN_NUMBER) {
            struct numeral n = numeral_of_cell(cell, c->mark);
            if (n.kind == NUMERAL_NUMBER)
                moments_add(&c->moments, n.value);
            if (slot < fit->sample_rows)
                c->sample[slot] = n.kind == NUMERAL_NUMBER ? n.value : INFINITY;
        } else if (cell->kind == CELL_TENSOR) {
            moments_add_tensor(&c->moments, cell->tensor);
        }
    }
}

/* One wild value, such as 999999 for "unknown", would otherwise flatten all the rest. */
static void resist_outliers(struct column *column, const double *sorted, size_t count)
{
    size_t tail = DIV_CEIL(count, 100);
    struct moments middle = {0};
    for (size_t i = 0; count >= 30 && i < count; i++)
        moments_add(&middle, sorted[CLAMP(i, tail, count - 1 - tail)]);
    double deviation = deviation_of(&middle);
    column->has_outliers = deviation > 0 && column->scale > 10 * deviation;
    if (column->has_outliers) {
        column->mean = mean_of(&middle);
        column->scale = deviation;
    }
}

static const char *finish_numeric(const struct fit *fit, struct column_fit *c)
{
    struct column *column = c->column;
    column->has_gaps = column->kind == COLUMN_NUMBER && c->moments.count < fit->rows;
    column->mean = mean_of(&c->moments);
    column->scale = deviation_of(&c->moments);
    if (c->moments.count == 0)
        return "it has no values in the training rows";
    if (column->scale == 0 && !column->has_gaps)
        return "it is the same on every training row";

    size_t count = c->sample ? MIN(fit->rows, fit->sample_rows) : 0;
    sort_doubles(c->sample, count);
    while (count > 0 && isinf(c->sample[count - 1]))
        count--;
    resist_outliers(column, c->sample, count);
    column->scale = column->scale > 1e-30 ? column->scale : 1;
    column->offset = fabs(column->mean) > 1024 * column->scale ? column->mean : 0;

    for (size_t i = 1; count > 0 && i <= COLUMN_MAX_CUTS; i++) {
        float cut = (float)(c->sample[count * i / (COLUMN_MAX_CUTS + 1)] - column->offset);
        if (column->cut_count == 0 || cut > column->cuts[column->cut_count - 1])
            column->cuts[column->cut_count++] = cut;
    }
    return NULL;
}

static void merge_booleans(struct column_fit *c)
{
    uint32_t first[2] = {STRSET_NONE, STRSET_NONE};
    for (uint32_t i = 0; i < c->values.count; i++) {
        int truth = boolean_of_text(c->values.items[i]);
        if (truth >= 0 && first[truth] == STRSET_NONE) {
            first[truth] = i;
        } else if (truth >= 0) {
            c->counts[first[truth]] += c->counts[i];
            c->counts[i] = 0;
        }
    }
}

/* Ties go by first appearance, so that respelling values changes no code. */
static int compare_by_count(const void *left, const void *right, void *counts)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    uint64_t count_a = ((const uint64_t *)counts)[a], count_b = ((const uint64_t *)counts)[b];
    return count_a != count_b ? (count_a < count_b) - (count_a > count_b) : (a > b) - (a < b);
}

static void warn_about_vocabulary(const struct column_fit *c)
{
    struct shown name = text_shown(c->column->name);
    struct slice pair[2];
    if (c->overflowed)
        log_warning("column \"%s\" has more values than can be counted; those that first appear "
                    "after the first %u count as unknown",
                    name.text, c->values.count);
    if (vocabulary_has_lookalikes(&c->column->vocabulary, pair))
        log_warning("column \"%s\" has both \"%s\" and \"%s\", which are separate categories",
                    name.text, text_shown(pair[0]).text, text_shown(pair[1]).text);
}

/* In a large vocabulary, values seen once go to the unknown slot, which is how it gets trained. */
static const char *finish_category(const struct fit *fit, struct column_fit *c)
{
    merge_booleans(c);
    uint32_t count = c->values.count, *order = NEW_ARRAY(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_by_count, c->counts);

    struct column *column = c->column;
    bool small = count <= KEEP_EVERY_VALUE_UP_TO && count < fit->rows;
    uint64_t kept_rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct slice value = c->values.items[order[i]];
        uint64_t rows = c->counts[order[i]];
        if (rows < (small || value.size == 0 ? 1U : 2U))
            continue;
        strset_add(&column->vocabulary.values, value);
        column->has_gaps |= value.size == 0;
        column->common_count += small || (rows >= COMMON_LEAST_ROWS && i < COMMON_MAX_VALUES);
        kept_rows += rows;
    }
    vocabulary_finish(&column->vocabulary);
    free(order);

    uint32_t kept = column->vocabulary.values.count;
    if (kept == 1 && kept_rows == fit->rows)
        return column->has_gaps ? "it has no values in the training rows"
                                : "it is the same on every training row";
    if (kept_rows * 20 < fit->rows)
        return "nearly every row has a value of its own, as with names and identifiers";
    warn_about_vocabulary(c);
    return NULL;
}

bool fit_finish(struct fit *fit, struct err *err)
{
    struct schema *schema = fit->schema;
    if (schema->label.task == TASK_REGRESSION) {
        double deviation = deviation_of(&fit->label);
        schema->label.mean = mean_of(&fit->label);
        schema->label.scale = deviation > 0 ? deviation : 1;
    }

    size_t dropped = 0;
    for (size_t i = 0; i < fit->column_count; i++) {
        struct column_fit *c = &fit->columns[i];
        const char *flaw =
            c->column->kind == COLUMN_CATEGORY ? finish_category(fit, c) : finish_numeric(fit, c);
        if (!flaw)
            continue;
        c->column->kind = COLUMN_UNUSED;
        if (++dropped <= 10)
            log_warning("column \"%s\" is left out: %s", text_shown(c->column->name).text, flaw);
    }
    if (dropped > 10)
        log_warning(
            "%zu more columns are left out likewise; `trainyard inspect` on the model lists "
            "them",
            dropped - 10);
    schema_assign_slots(schema);
    return dropped < fit->column_count ||
           err_set(err, ERR_INVALID_ARGUMENT, "no column is left to predict \"%s\" from",
                   text_shown(schema->label.name).text);
}
