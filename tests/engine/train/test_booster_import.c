/* Our walker over imported trees, against XGBoost's own predictions with the same trees. */
#include <math.h>

#include "base/dynlib.h"
#include "engine/train/booster.h"
#include "support/orchard.h"
#include "support/scratch.h"
#include "support/test.h"

#define ROUNDS 12
#define WIDTH ((size_t)3) /* two numbers and a code */
#define MOST_MARGINS 3

struct xgboost {
    int (*XGDMatrixCreateFromMat)(const float *cells, uint64_t rows, uint64_t columns,
                                  float missing, void **matrix);
    int (*XGDMatrixSetFloatInfo)(void *matrix, const char *field, const float *values,
                                 uint64_t count);
    int (*XGDMatrixSetStrFeatureInfo)(void *matrix, const char *field, const char **values,
                                      uint64_t count);
    int (*XGDMatrixFree)(void *matrix);
    int (*XGBoosterCreate)(void *const matrices[], uint64_t count, void **booster);
    int (*XGBoosterSetParam)(void *booster, const char *name, const char *value);
    int (*XGBoosterUpdateOneIter)(void *booster, int iteration, void *matrix);
    int (*XGBoosterPredict)(void *booster, void *matrix, int margins, unsigned tree_limit,
                            int training, uint64_t *count, const float **values);
    int (*XGBoosterSaveModelToBuffer)(void *booster, const char *config, uint64_t *size,
                                      const char **data);
    int (*XGBoosterFree)(void *booster);
};

#define SYMBOL(name) #name, offsetof(struct xgboost, name)

static const struct dynlib_symbol symbols[] = {
    {SYMBOL(XGDMatrixCreateFromMat)},
    {SYMBOL(XGDMatrixSetFloatInfo)},
    {SYMBOL(XGDMatrixSetStrFeatureInfo)},
    {SYMBOL(XGDMatrixFree)},
    {SYMBOL(XGBoosterCreate)},
    {SYMBOL(XGBoosterSetParam)},
    {SYMBOL(XGBoosterUpdateOneIter)},
    {SYMBOL(XGBoosterPredict)},
    {SYMBOL(XGBoosterSaveModelToBuffer)},
    {SYMBOL(XGBoosterFree)},
};

static const struct dynlib library = {
    .title = "XGBoost",
    .package = "libxgboost0",
    .sonames = {"libxgboost.so.0", "libxgboost.so"},
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
};

/* The same rows twice: as our walker takes them, and as XGBoost does. */
struct sample {
    struct dataset *dataset;
    struct forest *forest;
    struct row rows;
    float cells[ORCHARD_ROWS * WIDTH], labels[ORCHARD_ROWS];
};

static void sample_init(struct sample *s, enum orchard_label label)
{
    struct err err;
    struct path data = orchard_write(label);
    struct data_settings settings = {.target = "y"};
    struct table *table = table_open(data.text, PART_TRAINING, &settings.read, &err);
    assert_ok(table);
    s->dataset = dataset_prepare(table, &settings, scratch_path("prepared").text, "key", &err);
    assert_ok(s->dataset);
    table_close(table);

    const struct schema *schema = &s->dataset->schema;
    s->forest = forest_new(schema);
    assert_ok(row_init(&s->rows, schema, ORCHARD_ROWS, &err));
    for (size_t i = 0; i < ORCHARD_ROWS; i++) {
        struct row row = row_at(&s->rows, schema, i);
        record_unpack(&s->dataset->layout, shards_record(&s->dataset->training, i), &row);
        memcpy(&s->cells[i * WIDTH], row.numbers, 2 * sizeof(float));
        s->cells[i * WIDTH + 2] = (float)forest_code(s->forest, &row, 0);
        s->labels[i] = row.target;
    }
}

static void sample_fini(struct sample *s)
{
    row_fini(&s->rows);
    forest_free(s->forest);
    dataset_close(s->dataset);
}

static void *matrix_new(const struct xgboost *x, const struct sample *s)
{
    void *matrix;
    require(x->XGDMatrixCreateFromMat(s->cells, ORCHARD_ROWS, WIDTH, NAN, &matrix) == 0);
    require(x->XGDMatrixSetFloatInfo(matrix, "label", s->labels, ORCHARD_ROWS) == 0);
    require(x->XGDMatrixSetStrFeatureInfo(matrix, "feature_type", (const char *[]){"q", "q", "c"},
                                          WIDTH) == 0);
    return matrix;
}

static void *fit(const struct xgboost *x, void *matrix, const char *objective, const char *classes)
{
    const char *const settings[][2] = {{"objective", objective},
                                       {"num_class", classes},
                                       {"tree_method", "hist"},
                                       {"base_score", "0.5"},
                                       {"nthread", "1"}};
    void *booster;
    require(x->XGBoosterCreate(&matrix, 1, &booster) == 0);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        require(x->XGBoosterSetParam(booster, settings[i][0], settings[i][1]) == 0);
    for (int round = 0; round < ROUNDS; round++)
        require(x->XGBoosterUpdateOneIter(booster, round, matrix) == 0);
    return booster;
}

static void assert_every_kind_of_split_is_there(const struct forest *forest)
{
    unsigned seen = 0;
    for (size_t i = 0; i < forest_node_count(forest); i++) {
        struct tree_node node;
        memcpy(&node, forest->nodes.data + i * sizeof node, sizeof node);
        seen |= node.left ? 1U << node.flags : 0;
    }
    assert_int_equal(seen, 1U | 1U << NODE_IS_CATEGORY | 1U << NODE_GAP_GOES_RIGHT);
}

static void compare(enum orchard_label label, const char *objective, const char *classes,
                    float base_margin)
{
    struct err err;
    struct xgboost x;
    struct sample s;
    assert_ok(dynlib_load(&library, &x, &err));
    sample_init(&s, label);
    void *matrix = matrix_new(&x, &s), *booster = fit(&x, matrix, objective, classes);

    uint64_t size, count;
    const char *json;
    require(x.XGBoosterSaveModelToBuffer(booster, "{\"format\": \"json\"}", &size, &json) == 0);
    assert_ok(forest_import_xgboost(s.forest, (struct slice){json, size}, &err));
    assert_ok(forest_check(s.forest, &err));
    assert_int_equal(forest_tree_count(s.forest), ROUNDS * s.forest->margin_count);
    assert_every_kind_of_split_is_there(s.forest);

    /* A second matrix, so that XGBoost walks its trees and does not recall what it fitted. */
    void *fresh = matrix_new(&x, &s);
    const float *theirs;
    require(x.XGBoosterPredict(booster, fresh, 1, 0, 0, &count, &theirs) == 0);
    assert_int_equal(count, ORCHARD_ROWS * s.forest->margin_count);
    float ours[ORCHARD_ROWS * MOST_MARGINS];
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        ours[i] = base_margin;
    forest_add_margins(s.forest, 0, &s.rows, ORCHARD_ROWS, ours);
    assert_memory_equal(ours, theirs, count * sizeof(float));

    x.XGBoosterFree(booster);
    x.XGDMatrixFree(fresh);
    x.XGDMatrixFree(matrix);
    sample_fini(&s);
}

static void margins_match_to_the_bit(void **state)
{
    compare(ORCHARD_TWO_CLASSES, "binary:logistic", "0", 0);
    compare(ORCHARD_THREE_CLASSES, "multi:softprob", "3", 0.5F);
    compare(ORCHARD_NUMBER, "reg:squarederror", "0", 0.5F);
}

static void an_infinite_leaf_becomes_a_huge_one(void **state)
{
    struct err err;
    struct sample s;
    sample_init(&s, ORCHARD_NUMBER);
    struct slice json = SLICE("{\"learner\": {\"gradient_booster\": {\"model\": {\"trees\": "
                              "[{\"left_children\": [-1], \"split_conditions\": [-Infinity]}]}}}}");
    assert_ok(forest_import_xgboost(s.forest, json, &err));
    float margin = 0;
    forest_add_margins(s.forest, 0, &s.rows, 1, &margin);
    require(isfinite(margin) && margin < -1e38);
    assert_fails(forest_import_xgboost(s.forest, SLICE("{\"learner\": {}}"), &err), ERR_DATA_LOSS,
                 "XGBoost's trees");
    sample_fini(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(margins_match_to_the_bit),
        cmocka_unit_test(an_infinite_leaf_becomes_a_huge_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
