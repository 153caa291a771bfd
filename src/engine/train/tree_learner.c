/* Trains `boosted-trees`. A step is a round of boosting. Validation uses our own walker, so the
 * loss that picks the best round is that of the very trees that will be served. */
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/number.h"
#include "engine/train/booster.h"

#define CHUNK_ROWS ((size_t)32)

struct tree_learner {
    struct learner learner;
    struct learner_plan plan;
    struct forest *forest;
    struct booster *booster;
    size_t best_trees;

    float *margins; /* of the validation rows, after the first `applied_trees` */
    size_t applied_trees;
    struct row rows;
};

static struct tree_learner *tree_learner_of(struct learner *learner)
{
    return (struct tree_learner *)learner;
}

static bool step(struct learner *learner, uint64_t step, double learning_rate,
                 struct step_result *result, struct err *err)
{
    struct tree_learner *l = tree_learner_of(learner);
    double mark = clock_seconds();
    bool ok = booster_grow(l->booster, step, learning_rate, err);
    l->plan.ledger->seconds[PHASE_BOOSTING] += clock_lap(&mark);
    *result = (struct step_result){.rows = (size_t)l->plan.recipe->fitted_rows};
    return ok;
}

static double row_loss(const struct tree_learner *l, const float *margins, float target)
{
    if (l->forest->schema->label.task == TASK_REGRESSION)
        return (double)(margins[0] - target) * (margins[0] - target);
    const float pair[] = {0, margins[0]};
    const float *logits = l->forest->margin_count == 1 ? pair : margins;
    size_t classes = MAX(l->forest->margin_count, 2), class = (size_t)target;
    float largest = logits[0], total = 0;
    for (size_t i = 1; i < classes; i++)
        largest = MAX(largest, logits[i]);
    for (size_t i = 0; i < classes; i++)
        total += expf(logits[i] - largest);
    float weight = l->plan.class_weights ? l->plan.class_weights[class] : 1;
    return weight * (logf(total) + (largest - logits[class]));
}

static double validate(struct learner *learner)
{
    struct tree_learner *l = tree_learner_of(learner);
    const struct dataset *dataset = l->plan.dataset;
    size_t rows = dataset->validation.rows, width = l->forest->margin_count;
    double sum = 0;
    for (size_t first = 0; first < rows; first += CHUNK_ROWS) {
        size_t count = MIN(CHUNK_ROWS, rows - first);
        float targets[CHUNK_ROWS], *margins = l->margins + first * width;
        for (size_t i = 0; i < count; i++) {
            struct row row = row_at(&l->rows, &dataset->schema, i);
            record_unpack(&dataset->layout, shards_record(&dataset->validation, first + i), &row);
            targets[i] = row.target;
        }
        forest_add_margins(l->forest, l->applied_trees, &l->rows, count, margins);
        for (size_t i = 0; i < count; i++)
            sum += row_loss(l, margins + i * width, targets[i]);
    }
    l->applied_trees = forest_tree_count(l->forest);
    return sum / (double)rows;
}

static void keep_as_best(struct learner *learner)
{
    struct tree_learner *l = tree_learner_of(learner);
    l->best_trees = forest_tree_count(l->forest);
}

static void return_to_best(struct learner *learner)
{
    struct tree_learner *l = tree_learner_of(learner);
    forest_truncate(l->forest, l->best_trees);
}

static bool is_finite(struct learner *learner)
{
    return true; /* the leaves came through JSON, which has no other kind of number */
}

static size_t state(struct learner *learner, struct stored_tensor tensors[LEARNER_MAX_TENSORS])
{
    forest_tensors(tree_learner_of(learner)->forest, tensors);
    return FOREST_TENSORS;
}

static bool start(struct tree_learner *l, struct err *err)
{
    const struct dataset *dataset = l->plan.dataset;
    size_t width = l->forest->margin_count;
    if (l->plan.checkpoint && !forest_load(l->forest, l->plan.checkpoint, err))
        return false;
    l->best_trees = l->plan.best_step * width;
    l->margins = mem_large(dataset->validation.rows, width * sizeof(float), "the margins", err);
    if (!l->margins || !row_init(&l->rows, &dataset->schema, CHUNK_ROWS, err))
        return false;
    for (size_t i = 0; i < dataset->validation.rows * width; i++)
        l->margins[i] = l->forest->base[i % width];

    uint64_t fitted = (uint64_t)l->plan.recipe->fitted_rows;
    if (fitted < dataset->training.rows)
        log_warning("boosted-trees fits an even sample of %s of the %s training rows, to stay "
                    "within this machine's memory and any time limit",
                    number_with_commas(fitted).text,
                    number_with_commas(dataset->training.rows).text);
    double mark = clock_seconds();
    l->booster = booster_new(&l->plan, err);
    l->plan.ledger->seconds[PHASE_BOOSTING] += clock_lap(&mark);
    l->plan.ledger->counts[COUNTER_LOADED_BYTES] += (double)(fitted * dataset->layout.size_bytes);
    return l->booster != NULL;
}

static void free_learner(struct learner *learner)
{
    struct tree_learner *l = tree_learner_of(learner);
    booster_free(l->booster);
    row_fini(&l->rows);
    free(l->margins);
    free(l);
}

struct learner *tree_learner_new(const struct learner_plan *plan, struct err *err)
{
    struct tree_learner *l = NEW(struct tree_learner);
    l->learner = (struct learner){step,      validate, keep_as_best, return_to_best,
                                  is_finite, state,    free_learner};
    l->plan = *plan;
    l->forest = plan->model->forest;
    if (start(l, err))
        return &l->learner;
    free_learner(&l->learner);
    return NULL;
}
