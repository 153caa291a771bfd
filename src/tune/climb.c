#include "tune/climb.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"

#define MEMORY 8
#define SUFFICIENT_GAIN 1e-4 /* of what the slope promises (Armijo) */
#define MAX_RETREATS 12

struct stance {
    double *x, *gradient;
    double value;
};

struct climber {
    const struct climb *problem;
    struct stance here, there;
    double *direction;
    double *moves, *bends; /* [MEMORY][size]: the last steps, and how the gradient fell over each */
    size_t remembered, evaluations;
};

static bool is_pinned(const struct climber *c, size_t i)
{
    double x = c->here.x[i], slope = c->here.gradient[i];
    return (x <= c->problem->low[i] && slope <= 0) || (x >= c->problem->high[i] && slope >= 0);
}

static void add_scaled(double *to, double factor, const double *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] += factor * from[i];
}

/* The two-loop recursion, which multiplies the gradient by the inverse curvature. */
static void aim(struct climber *c)
{
    size_t size = c->problem->size, count = MIN(c->remembered, MEMORY);
    double *d = c->direction, shares[MEMORY];
    for (size_t i = 0; i < size; i++)
        d[i] = is_pinned(c, i) ? 0 : c->here.gradient[i];
    double scale = c->problem->first_step / fmax(sqrt(dot(d, d, size)), 1e-300);
    for (size_t age = 0; age < count; age++) {
        size_t at = (c->remembered - 1 - age) % MEMORY * size;
        const double *move = c->moves + at, *bend = c->bends + at;
        shares[age] = dot(move, d, size) / dot(move, bend, size);
        add_scaled(d, -shares[age], bend, size);
        if (age == 0)
            scale = dot(move, bend, size) / dot(bend, bend, size);
    }
    for (size_t i = 0; i < size; i++)
        d[i] *= scale;
    for (size_t age = count; age--;) {
        size_t at = (c->remembered - 1 - age) % MEMORY * size;
        const double *move = c->moves + at, *bend = c->bends + at;
        add_scaled(d, shares[age] - dot(bend, d, size) / dot(move, bend, size), move, size);
    }
    for (size_t i = 0; i < size; i++)
        d[i] = is_pinned(c, i) ? 0 : d[i];
}

/* Looks along the direction, ever nearer, for a place that is high enough. */
static bool stride(struct climber *c)
{
    const struct climb *p = c->problem;
    for (int retreats = 0; retreats < MAX_RETREATS; retreats++) {
        double length = pow(3, -retreats), promise = 0;
        for (size_t i = 0; i < p->size; i++) {
            c->there.x[i] =
                fmin(fmax(c->here.x[i] + length * c->direction[i], p->low[i]), p->high[i]);
            promise += (c->there.x[i] - c->here.x[i]) * c->here.gradient[i];
        }
        if (!(promise > 0) || c->evaluations >= p->max_evaluations)
            continue;
        c->evaluations++;
        c->there.value = p->height(p->context, c->there.x, c->there.gradient);
        if (c->there.value >= c->here.value + SUFFICIENT_GAIN * promise)
            return true;
    }
    return false;
}

/* A step over which the function curves upwards would spoil the estimate, and is left out. */
static void remember(struct climber *c)
{
    size_t size = c->problem->size, at = c->remembered % MEMORY * size;
    double curvature = 0;
    for (size_t i = 0; i < size; i++)
        curvature += (c->there.x[i] - c->here.x[i]) * (c->here.gradient[i] - c->there.gradient[i]);
    if (!(curvature > 1e-12))
        return;
    for (size_t i = 0; i < size; i++) {
        c->moves[at + i] = c->there.x[i] - c->here.x[i];
        c->bends[at + i] = c->moves[at + i] == 0 ? 0 : c->here.gradient[i] - c->there.gradient[i];
    }
    c->remembered++;
}

double climb(const struct climb *problem, double *x)
{
    size_t size = problem->size;
    double *memory = NEW_ARRAY(double, (5 + 2 * MEMORY) * size);
    struct climber c = {
        .problem = problem,
        .here = {memory, memory + size},
        .there = {memory + 2 * size, memory + 3 * size},
        .direction = memory + 4 * size,
        .moves = memory + 5 * size,
        .bends = memory + (5 + MEMORY) * size,
        .evaluations = 1,
    };
    memcpy(c.here.x, x, size * sizeof *x);
    c.here.value = problem->height(problem->context, x, c.here.gradient);
    for (double gain = INFINITY; isfinite(c.here.value) && gain > problem->tolerance;) {
        aim(&c);
        if (stride(&c)) {
            remember(&c);
            struct stance left = c.here;
            gain = c.there.value - left.value;
            c.here = c.there;
            c.there = left;
        } else if (c.remembered) {
            c.remembered = 0;
        } else {
            break;
        }
    }
    memcpy(x, c.here.x, size * sizeof *x);
    free(memory);
    return c.here.value;
}
