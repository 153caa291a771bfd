#include "engine/model/predictor.h"

#include <math.h>

#include "base/mem.h"
#include "engine/nn/cpu/cpu.h"

#define MOST_ROWS ((size_t)128)
#define MOST_VALUES MIB

static bool allocate(struct predictor *p, struct err *err)
{
    const struct model *model = p->model;
    p->answers = NEW_ARRAY(double, p->max_rows * p->width);
    if (!row_init(&p->rows, &model->schema, p->max_rows, err))
        return false;
    if (model->forest) {
        p->margins = NEW_ARRAY(float, p->max_rows * model->forest->margin_count);
        return true;
    }
    const struct network *network = model->network;
    p->backend = cpu_backend_new_for_predicting(err);
    if (!p->backend)
        return false;
    p->net = net_new(&network->graph, p->backend, network->weights, p->max_rows, false, err);
    return p->net && features_batch_init(&network->features, &p->batch, p->max_rows, err);
}

struct predictor *predictor_new(const struct model *model, struct err *err)
{
    const struct schema *schema = &model->schema;
    struct predictor *p = NEW(struct predictor);
    p->model = model;
    p->width = schema_output_width(schema);
    size_t rows = MOST_VALUES / (schema->number_count + schema->code_count + p->width);
    p->max_rows = CLAMP(rows, 1, MOST_ROWS);
    if (allocate(p, err))
        return p;
    predictor_free(p);
    return NULL;
}

void predictor_free(struct predictor *p)
{
    if (!p)
        return;
    net_free(p->net);
    if (p->backend)
        p->backend->free(p->backend);
    batch_fini(&p->batch);
    row_fini(&p->rows);
    free(p->answers);
    free(p->margins);
    free(p);
}

static const float *run_network(struct predictor *p, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct row row = predictor_row(p, i);
        features_store(&p->model->network->features, &row, &p->batch, i);
    }
    p->batch.rows = count;
    return net_forward(p->net, &p->batch, 0);
}

static const float *run_forest(struct predictor *p, size_t count)
{
    const struct forest *forest = p->model->forest;
    for (size_t i = 0; i < count; i++)
        memcpy(p->margins + i * forest->margin_count, forest->base,
               forest->margin_count * sizeof(float));
    forest_add_margins(forest, 0, &p->rows, count, p->margins);
    return p->margins;
}

size_t likeliest_class(const double *probabilities, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (probabilities[i] > probabilities[best])
            best = i;
    return best;
}

/* With one logit fewer than classes, the first class's is 0. */
static void softmax(double *probabilities, size_t count, const float *logits, size_t logit_count)
{
    probabilities[0] = 0;
    for (size_t i = 0; i < logit_count; i++)
        probabilities[count - logit_count + i] = logits[i];
    double largest = probabilities[likeliest_class(probabilities, count)], total = 0;
    for (size_t i = 0; i < count; i++)
        total += probabilities[i] = exp(probabilities[i] - largest);
    for (size_t i = 0; i < count; i++)
        probabilities[i] /= total;
}

bool predictor_run(struct predictor *p, size_t count, size_t *failed_row, struct err *err)
{
    if (count == 0)
        return true;
    const struct model *model = p->model;
    const struct label *label = &model->schema.label;
    const float *outputs = model->forest ? run_forest(p, count) : run_network(p, count);
    size_t stride = model->forest ? model->forest->margin_count : p->width;

    for (size_t i = 0; i < count; i++) {
        double *answer = p->answers + i * p->width;
        if (label->task == TASK_REGRESSION)
            *answer = label->mean + label->scale * outputs[i];
        else
            softmax(answer, p->width, outputs + i * stride, stride);
        if (!isfinite(*answer)) {
            *failed_row = i;
            return err_set(err, ERR_OUT_OF_RANGE,
                           "the prediction is not a finite number; an input is far outside what "
                           "the model was trained on");
        }
    }
    return true;
}

void predictor_name_answers(const struct label *label, struct strset *names)
{
    struct buf name = BUF_WITH_LIMIT(GIB);
    strset_add(names, SLICE("prediction"));
    for (uint32_t i = 0; i < label->classes.values.count; i++) {
        buf_clear(&name);
        buf_add(&name, SLICE("prob_"));
        buf_add(&name, label->classes.values.items[i]);
        strset_add(names, buf_slice(&name));
    }
    buf_fini(&name);
}

struct path predictor_name_input(struct slice name, const struct strset *answers,
                                 const struct strset *inputs)
{
    struct path chosen = path_format("%.*s", (int)name.size, name.data);
    for (bool renamed = false;
         strset_find(answers, slice_of(chosen.text)) != STRSET_NONE ||
         (renamed && strset_find(inputs, slice_of(chosen.text)) != STRSET_NONE);
         renamed = true)
        chosen = path_format("input_%s", chosen.text);
    return chosen;
}
