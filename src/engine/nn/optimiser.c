#include "engine/nn/optimiser.h"

#include <math.h>

#include "base/mem.h"

#define ADAM_BETA2 0.999F
#define ADAM_EPSILON 1e-8

bool optimiser_init(struct optimiser *opt, const struct graph *graph,
                    struct optimiser_settings settings, struct err *err)
{
    opt->settings = settings;
    opt->moment_floats = graph->total_floats * (settings.rule == UPDATE_ADAMW ? 2 : 1);
    opt->moments = mem_large(opt->moment_floats, sizeof(float), "the optimiser's state", err);
    return opt->moments != NULL;
}

void optimiser_fini(struct optimiser *opt)
{
    free(opt->moments);
    opt->moments = NULL;
}

static float clipping_scale(const struct net *net, float clip_norm)
{
    struct backend *backend = net->backend;
    double squares = backend->sum_squares(backend, net->gradients, net->graph->dense_floats);
    for (size_t i = 0; i < net->graph->param_count; i++)
        if (net->touched[i].set.count)
            squares += backend->sum_squares_rows(backend, net->gradients, &net->touched[i].set);
    return (float)fmin(1, clip_norm / sqrt(squares));
}

void optimiser_step(struct optimiser *opt, struct net *net, uint64_t step, double learning_rate)
{
    const struct optimiser_settings *settings = &opt->settings;
    struct update op = {
        .rule = settings->rule,
        .weights = net->weights,
        .gradients = net->gradients,
        .mean = opt->moments,
        .gradient_scale = settings->clip_norm > 0 ? clipping_scale(net, settings->clip_norm) : 1,
        .keep = (float)(1 - learning_rate * settings->weight_decay),
        .step_size = (float)learning_rate,
        .beta1 = settings->momentum,
    };
    if (op.rule == UPDATE_ADAMW) {
        /* Both bias corrections fold into two scalars (Kingma and Ba, 2015, section 2). */
        double root = sqrt(1 - pow(ADAM_BETA2, (double)step));
        op.variance = opt->moments + net->graph->total_floats;
        op.beta2 = ADAM_BETA2;
        op.epsilon = (float)(ADAM_EPSILON * root);
        op.step_size = (float)(learning_rate * root / (1 - pow(op.beta1, (double)step)));
    }

    net->backend->update(net->backend, &op, net->graph->dense_floats);
    for (size_t i = 0; i < net->graph->param_count; i++)
        if (net->touched[i].set.count)
            net->backend->update_rows(net->backend, &op, &net->touched[i].set);
    net_forget_touched(net);
}
