/* Sort the rows by one column, and guess each row's label from the row before it. The strength is
 * the share of the error that this removes, against guessing from a row picked at random. It needs
 * no fitting, and treats numbers, categories and gaps alike. */
#include "engine/data/strength.h"

#include <math.h>

#include "base/log.h"
#include "base/mem.h"

#define SAMPLE_MAX_ROWS ((size_t)4096)
#define SAMPLE_MAX_VALUES (256 * KIB)
#define LEAST_ROWS_TO_WARN 30
#define LEAK_STRENGTH_CLASSES 0.88
#define LEAK_STRENGTH_VALUES 0.995

struct point {
    float value, target;
    uint32_t order; /* shuffled, so that ties fall at random */
};

struct sample {
    struct row rows;
    struct point *points;
    size_t count;
    bool is_regression;
};

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static double neighbour_error(const struct sample *sample)
{
    double error = 0;
    for (size_t i = 1; i < sample->count; i++) {
        double miss = sample->points[i].target - sample->points[i - 1].target;
        error += sample->is_regression ? miss * miss : miss != 0;
    }
    return error;
}

/* Rows at even steps through the file, in a shuffled order. */
static void draw_sample(struct sample *sample, const struct dataset *dataset, uint64_t seed)
{
    uint32_t *picks = NEW_ARRAY(uint32_t, sample->count);
    struct rng rng = rng_stream(seed, RNG_SAMPLE, 0);
    for (size_t i = 0; i < sample->count; i++)
        picks[i] = (uint32_t)i;
    rng_shuffle(&rng, picks, sample->count);
    for (size_t i = 0; i < sample->count; i++) {
        struct row row = row_at(&sample->rows, &dataset->schema, picks[i]);
        record_unpack(&dataset->layout,
                      shards_record(&dataset->training, i * dataset->training.rows / sample->count),
                      &row);
        sample->points[picks[i]] = (struct point){.target = row.target, .order = picks[i]};
        if (i % 128 == 127)
            shards_release(&dataset->training);
    }
    free(picks);
}

static double strength_of(struct sample *sample, const struct schema *schema,
                          const struct column *column, double random_error)
{
    for (size_t i = 0; i < sample->count; i++) {
        struct point *point = &sample->points[i];
        struct row row = row_at(&sample->rows, schema, point->order);
        float value = column->kind == COLUMN_CATEGORY ? (float)row.codes[column->slot]
                                                      : row.numbers[column->slot];
        point->value = isnan(value) ? INFINITY : value;
    }
    qsort(sample->points, sample->count, sizeof *sample->points, compare_points);

    /* With k classes, even a perfect column must change class k - 1 times. */
    size_t classes = schema_output_width(schema);
    double unavoidable = fmin((double)classes - 1, random_error / 4);
    double strength = 1 - (neighbour_error(sample) - unavoidable) / (random_error - unavoidable);
    return CLAMP(strength, 0, 1);
}

static void measure_columns(struct sample *sample, struct schema *schema)
{
    double random_error = neighbour_error(sample);
    double leak = sample->is_regression ? LEAK_STRENGTH_VALUES : LEAK_STRENGTH_CLASSES;
    bool enough =
        sample->count >= LEAST_ROWS_TO_WARN && (sample->is_regression || random_error >= 8);
    for (size_t i = 0; random_error > 0 && i < schema->column_count; i++) {
        struct column *column = &schema->columns[i];
        if (column->kind != COLUMN_NUMBER && column->kind != COLUMN_CATEGORY)
            continue;
        column->strength = strength_of(sample, schema, column, random_error);
        if (enough && column->strength >= leak)
            log_warning("column \"%s\" alone predicts \"%s\" almost perfectly; if it leaks the "
                        "label, or will not be known in advance, leave it out with --ignore",
                        text_shown(column->name).text, text_shown(schema->label.name).text);
    }
}

bool strength_measure(struct dataset *dataset, uint64_t seed, struct err *err)
{
    struct schema *schema = &dataset->schema;
    size_t rows = SAMPLE_MAX_VALUES / (schema->number_count + schema->code_count);
    struct sample sample = {
        .count = MIN(CLAMP(rows, 64, SAMPLE_MAX_ROWS), dataset->training.rows),
        .is_regression = schema->label.task == TASK_REGRESSION,
    };
    sample.points = NEW_ARRAY(struct point, sample.count);
    bool ok = row_init(&sample.rows, schema, sample.count, err);
    if (ok) {
        draw_sample(&sample, dataset, seed);
        measure_columns(&sample, schema);
    }
    row_fini(&sample.rows);
    free(sample.points);
    return ok;
}
