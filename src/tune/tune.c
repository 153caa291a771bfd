#include "tune/tune.h"

#include <math.h>

#include "tune/bandit.h"

#define MAX_OPENING 10
#define MIN_RESULTS 3 /* for a model */
#define DRAWS 64      /* before the grid is walked for what is left */

struct chooser {
    const struct tune_study *study;
    struct strset taken;
    struct bandit *bandit;
    size_t opening; /* how many trials only spread out, since a model of fewer would mislead */
    double cursor[TUNE_MAX_PARAMETERS]; /* all the grid before it is taken */
};

bool tune_study_check(const struct tune_study *study, struct err *err)
{
    if (!tune_space_check(&study->space, err))
        return false;
    for (size_t i = 0; study->algorithm == TUNE_GRID && i < study->space.count; i++) {
        const struct tune_parameter *p = &study->space.parameters[i];
        if (p->type == TUNE_DOUBLE && p->low < p->high)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "parameter \"%s\": a grid search cannot cover a range of doubles; make "
                           "it discrete, and list its values",
                           p->name);
    }
    return study->metric_count > 0 || err_set(err, ERR_INVALID_ARGUMENT, "a study needs a metric");
}

static bool is_free(const struct chooser *c, const double *point)
{
    return !points_have(&c->taken, &c->study->space, point);
}

/* The defaults, and after them a Latin hypercube, in which each parameter covers its range evenly.
 */
static bool choose_opening(const struct chooser *c, size_t number, struct rng *rng, double *point)
{
    const struct tune_space *space = &c->study->space;
    size_t strata = c->opening - 1;
    for (size_t i = 0; i < space->count; i++) {
        const struct tune_parameter *p = &space->parameters[i];
        if (number == 0) {
            point[i] = p->has_default ? p->default_value : value_at_share(p, 0.5);
            continue;
        }
        uint32_t order[MAX_OPENING];
        for (uint32_t j = 0; j < MAX_OPENING; j++)
            order[j] = j;
        struct rng column = rng_stream(c->study->seed, RNG_STRATA, i);
        rng_shuffle(&column, order, strata);
        point[i] = value_at_share(p, (order[number - 1] + rng_uniform(rng)) / (double)strata);
    }
    point_mend(space, rng, point);
    return is_free(c, point);
}

static bool choose_at_random(const struct chooser *c, struct rng *rng, double *point)
{
    for (int i = 0; i < DRAWS; i++) {
        point_draw(&c->study->space, rng, point);
        if (is_free(c, point))
            return true;
    }
    return false;
}

static bool choose_from_grid(struct chooser *c, double *point)
{
    while (!is_free(c, c->cursor))
        if (!point_next(&c->study->space, c->cursor))
            return false;
    for (size_t i = 0; i < c->study->space.count; i++)
        point[i] = c->cursor[i];
    return true;
}

/* Each way falls back on the next, and only the last can tell that nothing is left. */
static bool choose(struct chooser *c, size_t number, double *point)
{
    enum tune_algorithm algorithm = c->study->algorithm;
    struct rng rng = rng_stream(c->study->seed, RNG_SUGGESTION, number);
    return (number < c->opening && choose_opening(c, number, &rng, point)) ||
           (c->bandit && bandit_choose(c->bandit, &c->taken, &rng, point)) ||
           (algorithm != TUNE_GRID && choose_at_random(c, &rng, point)) ||
           choose_from_grid(c, point);
}

/* Returns how many have a result. */
static size_t take_trials(struct chooser *c)
{
    const struct tune_study *study = c->study;
    bool may_repeat = study->is_noisy && study->algorithm == TUNE_BANDIT;
    size_t results = 0;
    for (const struct tune_trial *t = study->trials; t < study->trials + study->trial_count; t++) {
        bool has_result = tune_trial_is_feasible(t, study->metric_count);
        if (!has_result || !may_repeat)
            points_add(&c->taken, &study->space, t->point);
        results += has_result;
    }
    return results;
}

bool tune_suggest(const struct tune_study *study, size_t wanted, double *points, size_t *count,
                  struct err *err)
{
    struct chooser c = {.study = study};
    point_first(&study->space, c.cursor);
    if (study->algorithm == TUNE_BANDIT)
        c.opening = MIN(4 + study->space.count, MAX_OPENING);
    bool ok = true;
    if (take_trials(&c) >= MIN_RESULTS && c.opening && study->trial_count + wanted > c.opening) {
        struct rng rng = rng_stream(study->seed, RNG_BANDIT, study->trial_count);
        ok = (c.bandit = bandit_new(study, wanted, &rng, err)) != NULL;
    }
    for (*count = 0; ok && *count < wanted; ++*count) {
        double *point = points + *count * study->space.count;
        if (!choose(&c, study->trial_count + *count, point))
            break;
        points_add(&c.taken, &study->space, point);
        if (c.bandit)
            bandit_expect(c.bandit, point);
    }
    bandit_free(c.bandit);
    strset_fini(&c.taken);
    return ok;
}
