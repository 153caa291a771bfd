#include "tune/search.h"

#include <string.h>

#include "base/mem.h"
#include "tune/climb.h"
#include "tune/order.h"

#define FAR_DRAWS (3 * GP_BATCH)
#define NEAR_DRAWS GP_BATCH
#define FAR_CLIMBS 4
#define NEAR_CLIMBS 3
#define MAX_ROUNDS 4
#define NEARBY_STEPS 8 /* each of these is tried, and beyond them steps double */
/* For the ratings of one search's climbs, in multiplications. It only binds in a large study. */
#define CLIMBING_BUDGET 3e8

struct climber {
    const struct search *search;
    size_t size;
    double *batch, *places; /* [GP_BATCH][size] each */
    size_t ratings_left;
};

static void spend(struct climber *c, size_t ratings)
{
    c->ratings_left -= MIN(ratings, c->ratings_left);
}

/* A taken point is rated -INFINITY. */
static void rate(struct climber *c, const double *points, size_t count, double *ratings)
{
    const struct search *s = c->search;
    for (size_t i = 0; i < count; i++)
        point_places(s->space, points + i * c->size, c->places + i * c->size);
    promise_rate(s->promise, c->places, count, ratings);
    for (size_t i = 0; i < count; i++)
        if (points_have(s->taken, s->space, points + i * c->size))
            ratings[i] = -INFINITY;
}

/* Moves to the best of the batch's first points, if that is better. */
static bool take_best(struct climber *c, size_t count, double *point, double *rating)
{
    double ratings[GP_BATCH], before = *rating;
    if (count)
        rate(c, c->batch, count, ratings);
    for (size_t i = 0; i < count; i++) {
        if (ratings[i] > *rating) {
            *rating = ratings[i];
            memcpy(point, c->batch + i * c->size, c->size * sizeof *point);
        }
    }
    spend(c, DIV_CEIL(count, 8)); /* they share one pass over the factor */
    return *rating > before;
}

static double height(void *climber, const double *place, double *gradient)
{
    struct climber *c = climber;
    spend(c, 1);
    return promise_rate_slopes(c->search->promise, place, gradient);
}

static void climb_doubles(struct climber *c, double *point, double *rating)
{
    const struct tune_space *space = c->search->space;
    double place[TUNE_MAX_PARAMETERS], low[TUNE_MAX_PARAMETERS], high[TUNE_MAX_PARAMETERS];
    size_t free_count = 0;
    point_places(space, point, place);
    for (size_t i = 0; i < c->size; i++) {
        const struct tune_parameter *p = &space->parameters[i];
        bool is_free =
            p->type == TUNE_DOUBLE && p->low < p->high && !p->is_pinned && !isnan(point[i]);
        low[i] = is_free ? 0 : place[i];
        high[i] = is_free ? 1 : place[i];
        free_count += is_free;
    }
    if (free_count == 0)
        return;
    struct climb problem = {.size = c->size,
                            .low = low,
                            .high = high,
                            .height = height,
                            .context = c,
                            .first_step = 0.03,
                            .tolerance = 1e-4,
                            .max_evaluations = MIN(c->ratings_left, 60)};
    climb(&problem, place);
    for (size_t i = 0; i < c->size; i++)
        c->batch[i] = low[i] < high[i] ? value_near(&space->parameters[i], place[i]) : point[i];
    take_best(c, 1, point, rating);
}

static bool step_along(struct climber *c, size_t index, double *point, double *rating)
{
    const struct search *s = c->search;
    size_t count = 0;
    for (int64_t sign = -1; sign <= 1; sign += 2) {
        for (int64_t steps = 1; count < GP_BATCH; steps += steps < NEARBY_STEPS ? 1 : steps) {
            double value =
                value_after(&s->space->parameters[index], point[index], (double)(sign * steps));
            if (isnan(value))
                break;
            double *neighbour =
                memcpy(c->batch + count++ * c->size, point, c->size * sizeof *point);
            neighbour[index] = value;
            point_mend(s->space, s->rng, neighbour);
        }
    }
    return take_best(c, count, point, rating);
}

static void climb_from(struct climber *c, double *point, double *rating)
{
    bool has_stepped = true;
    for (int round = 0; has_stepped && round < MAX_ROUNDS && c->ratings_left; round++) {
        climb_doubles(c, point, rating);
        has_stepped = false;
        for (size_t i = 0; i < c->size && c->ratings_left; i++)
            has_stepped |= !isnan(point[i]) && step_along(c, i, point, rating);
    }
}

/* A few of a leader's parameters change, by anything from a hair to a quarter of their range. */
static void draw_near(const struct search *s, double *point)
{
    size_t size = s->space->count;
    double pick = rng_uniform(s->rng), reach = 0.25 * pow(0.004, rng_uniform(s->rng));
    memcpy(point, s->leaders[(size_t)(pick * pick * (double)s->leader_count)],
           size * sizeof *point);
    for (size_t i = 0; i < size; i++) {
        const struct tune_parameter *p = &s->space->parameters[i];
        if (isnan(point[i]) || rng_below(s->rng, size) >= 8)
            continue;
        if (p->type != TUNE_DOUBLE && rng_below(s->rng, size) == 0)
            point[i] = NAN;
        else if (p->type != TUNE_CATEGORICAL)
            point[i] = value_near(p, place_of(p, point[i]) + reach * (2 * rng_uniform(s->rng) - 1));
    }
    point_mend(s->space, s->rng, point);
}

/* Rates some draws, and climbs from the best `climbs` of them. */
static void search_among(struct climber *c, double *draws, size_t count, size_t climbs,
                         double *point, double *rating)
{
    double *ratings = NEW_ARRAY(double, count);
    for (size_t i = 0; i < count; i += GP_BATCH)
        rate(c, draws + i * c->size, GP_BATCH, ratings + i);
    size_t *ranking = order_new_ranking(ratings, count);
    for (const size_t *pick = ranking; pick < ranking + climbs; pick++) {
        climb_from(c, draws + *pick * c->size, &ratings[*pick]);
        if (ratings[*pick] > *rating) {
            *rating = ratings[*pick];
            memcpy(point, draws + *pick * c->size, c->size * sizeof *point);
        }
    }
    free(ranking);
    free(ratings);
}

bool search_best(const struct search *s, double *point)
{
    size_t size = s->space->count, known = s->promise->objective->count;
    struct climber c = {
        .search = s,
        .size = size,
        .batch = NEW_ARRAY(double, GP_BATCH *size),
        .places = NEW_ARRAY(double, GP_BATCH *size),
    };
    size_t allowance = (size_t)(CLIMBING_BUDGET / 2 / (double)(known * (known + 4 * size)));
    double *draws = NEW_ARRAY(double, FAR_DRAWS *size), rating = -INFINITY;

    for (size_t i = 0; i < NEAR_DRAWS; i++)
        draw_near(s, draws + i * size);
    c.ratings_left = allowance;
    search_among(&c, draws, NEAR_DRAWS, NEAR_CLIMBS, point, &rating);

    for (size_t i = 0; i < FAR_DRAWS; i++)
        point_draw(s->space, s->rng, draws + i * size);
    c.ratings_left = allowance;
    search_among(&c, draws, FAR_DRAWS, FAR_CLIMBS, point, &rating);

    free(draws);
    free(c.batch);
    free(c.places);
    return rating > -INFINITY;
}
