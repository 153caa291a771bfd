#include "tune/bandit.h"

#include "base/mem.h"
#include "tune/fit.h"
#include "tune/order.h"
#include "tune/scores.h"
#include "tune/search.h"
#include "tune/warp.h"

/* These bound a suggestion's time and memory, however many trials there are. */
#define MAX_RESULTS 1024
#define MAX_PRETENDED 256
#define MAX_FEASIBILITY_RESULTS 384
#define FITTING_SAMPLE 192
#define LEADERS 5
/* Every third choice counts only gains beyond this, in deviations of the warped results. Otherwise
 * the search polishes the first hill that it finds, since a tiny gain there is nearly sure. */
#define BOLD_MARGIN 0.2
#define BOLD_EVERY 3

struct bandit {
    const struct tune_study *study;
    struct lapack lapack;
    struct gp objective, feasibility;
    struct promise promise;
    const double *leaders[LEADERS];
    size_t leader_count;
    size_t turn; /* the number of the trial that it chooses next */
};

/* Orders trials, which come best first, so that any first few are a fair sample for a model: the
 * best that are left alternate with ones drawn from the rest. */
static void interleave(size_t *trials, size_t count, struct rng *rng)
{
    for (size_t i = 1; i < MIN(count, MAX_RESULTS); i += 2) {
        size_t pick = i + rng_below(rng, count - i), drawn = trials[pick];
        for (; pick > i; pick--)
            trials[pick] = trials[pick - 1];
        trials[i] = drawn;
    }
}

static void fit_to(struct bandit *b, struct gp *gp, const size_t *trials, size_t count,
                   size_t spare, double *results)
{
    const struct tune_space *space = &b->study->space;
    gp_init(gp, &b->lapack, space->count, count + spare);
    gp->count = count;
    for (size_t i = 0; i < count; i++)
        point_places(space, b->study->trials[trials[i]].point, gp->places + i * space->count);
    warp_gaps(results, count);
    fit_gp(&(struct fit){gp, space, results, b->study->is_noisy}, FITTING_SAMPLE);
}

/* The best result; or in a noisy study, where that may be luck, the model's best mean. Pinned
 * parameters are moved to their values first, or there might be nothing within reach to beat. */
static double level_to_beat(struct gp *gp, const struct tune_study *study)
{
    const struct tune_space *space = &study->space;
    double best = -INFINITY, place[TUNE_MAX_PARAMETERS];
    for (size_t i = 0; i < gp->count; i++) {
        bool has_moved = false;
        for (size_t d = 0; d < space->count; d++) {
            const struct tune_parameter *p = &space->parameters[d];
            double own = gp->places[i * space->count + d];
            place[d] = p->is_pinned ? place_of(p, p->pinned_value) : own;
            has_moved |= place[d] != own;
        }
        struct belief belief = {-INFINITY};
        if (!has_moved)
            belief.mean = study->is_noisy ? gp_smoothed(gp, i) : gp->targets[i];
        else if (i < FITTING_SAMPLE)
            gp_predict(gp, place, 1, &belief);
        best = fmax(best, belief.mean);
    }
    return best;
}

static void model_objective(struct bandit *b, const double *scores, size_t spare, struct rng *rng)
{
    size_t *trials = order_new_ranking(scores, b->study->trial_count), count = 0;
    while (count < b->study->trial_count && isfinite(scores[trials[count]]))
        count++;
    for (; b->leader_count < MIN(count, LEADERS); b->leader_count++)
        b->leaders[b->leader_count] = b->study->trials[trials[b->leader_count]].point;
    interleave(trials, count, rng);
    count = MIN(count, MAX_RESULTS);

    double *results = NEW_ARRAY(double, count);
    for (size_t i = 0; i < count; i++)
        results[i] = scores[trials[i]];
    fit_to(b, &b->objective, trials, count, spare, results);
    b->promise = (struct promise){&b->objective, level_to_beat(&b->objective, b->study)};
    /* Where results repeat, what the model takes for noise is a rough surface, whose bumps are
     * real. */
    b->promise.roughness = b->study->is_noisy ? 0 : b->objective.kernel.noise;
    free(results);
    free(trials);
}

/* From the latest trials, if they are of both kinds. */
static void model_feasibility(struct bandit *b, const double *scores)
{
    size_t trials[MAX_FEASIBILITY_RESULTS], count = 0, feasible = 0;
    double results[MAX_FEASIBILITY_RESULTS];
    for (size_t i = b->study->trial_count; i-- && count < MAX_FEASIBILITY_RESULTS;) {
        if (b->study->trials[i].outcome == TUNE_PENDING)
            continue;
        feasible += isfinite(scores[i]) ? 1 : 0;
        results[count] = isfinite(scores[i]) ? 1 : 0;
        trials[count++] = i;
    }
    if (feasible == 0 || feasible == count)
        return;
    fit_to(b, &b->feasibility, trials, count, 0, results);
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = fmin(low, b->feasibility.targets[i]);
        high = fmax(high, b->feasibility.targets[i]);
    }
    b->promise.feasibility = &b->feasibility;
    b->promise.feasible_level = (low + high) / 2;
}

static double pretend(struct bandit *b, const double *point)
{
    double place[TUNE_MAX_PARAMETERS];
    point_places(&b->study->space, point, place);
    return gp_pretend(&b->objective, place);
}

void bandit_expect(struct bandit *b, const double *point)
{
    b->promise.best = fmax(b->promise.best, pretend(b, point));
}

/* An infeasible trial has no result either, but there is nothing more to learn where it lies. The
 * pending ones come first, and of the others the latest, with room left for `wanted`. */
static void account_for_unscored(struct bandit *b, const double *scores, size_t wanted)
{
    const struct tune_study *study = b->study;
    for (size_t i = study->trial_count; i--;)
        if (study->trials[i].outcome == TUNE_PENDING)
            bandit_expect(b, study->trials[i].point);
    for (size_t i = study->trial_count; i-- && b->objective.count + wanted < b->objective.capacity;)
        if (study->trials[i].outcome != TUNE_PENDING && !isfinite(scores[i]))
            pretend(b, study->trials[i].point);
}

struct bandit *bandit_new(const struct tune_study *study, size_t wanted, struct rng *rng,
                          struct err *err)
{
    struct bandit *b = NEW(struct bandit);
    b->study = study;
    b->turn = study->trial_count;
    if (!lapack_load(&b->lapack, err)) {
        free(b);
        return NULL;
    }
    double *scores = scores_new(study, rng);
    size_t unscored = 0;
    for (size_t i = 0; i < study->trial_count; i++)
        unscored += isfinite(scores[i]) ? 0 : 1;
    model_objective(b, scores, MIN(unscored + wanted, MAX_PRETENDED), rng);
    model_feasibility(b, scores);
    account_for_unscored(b, scores, wanted);
    free(scores);
    return b;
}

void bandit_free(struct bandit *b)
{
    if (!b)
        return;
    gp_fini(&b->objective);
    gp_fini(&b->feasibility);
    free(b);
}

bool bandit_choose(struct bandit *b, const struct strset *taken, struct rng *rng, double *point)
{
    struct promise promise = b->promise;
    promise.best += b->turn++ % BOLD_EVERY ? 0 : BOLD_MARGIN;
    struct search search = {&b->study->space, &promise, taken, b->leaders, b->leader_count, rng};
    return b->objective.count < b->objective.capacity && search_best(&search, point);
}
