/* points.h: moving about a space, and seeing it as a unit cube.
 *
 * A number's place is where it lies on its scale, from 0 to 1. A category's place is its index. */
#pragma once
#include "base/rng.h"
#include "base/strset.h"
#include "tune/space.h"

double place_of(const struct tune_parameter *p, double value);   /* also of NAN */
double value_near(const struct tune_parameter *p, double place); /* of a number */
/* A uniform `share` from [0, 1) gives each value its due weight. */
double value_at_share(const struct tune_parameter *p, double share);
/* The value that many further on, or NAN. A range of doubles has no steps, nor has a pinned one. */
double value_after(const struct tune_parameter *p, double value, double steps);

void point_places(const struct tune_space *space, const double *point, double *places);
void point_draw(const struct tune_space *space, struct rng *rng, double *point);
/* After a change: drops the values that no longer exist, and draws those that now do. */
void point_mend(const struct tune_space *space, struct rng *rng, double *point);

/* A walk through the grid, which ends when point_next returns false. */
void point_first(const struct tune_space *space, double *point);
bool point_next(const struct tune_space *space, double *point);

/* A set of points. */
void points_add(struct strset *set, const struct tune_space *space, const double *point);
bool points_have(const struct strset *set, const struct tune_space *space, const double *point);
