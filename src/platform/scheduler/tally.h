/* tally.h: the scheduler's book-keeping: what a gang counts as in each scope. */
#pragma once
#include "platform/scheduler/scene.h"

/* NULL for the pool of a gang that is in none. A spot job is not in its pool's books. */
struct tally *tally_of(struct scene *scene, const struct gang *g, enum scope scope);

/* What the gang occupies there. */
struct amount tally_use(const struct gang *g, enum scope scope);
/* What a gang that is not in the books would add to the claims there. In a pool, that is only what
 * the pool has to grow by. */
struct amount tally_charge(const struct gang *g, enum scope scope);

void tally_enter(struct scene *scene, const struct gang *g);
void tally_remove(struct scene *scene, const struct gang *g);

/* Adds to what the pool has reserved. */
void tally_reserve(struct scene *scene, struct reserve *r, const struct amount *more);
/* What having all that it wants would add to the claims on its project and the site. */
struct amount tally_growth(const struct reserve *r);

/* Enters the reservations and the active gangs, and lists the holders and the queue. */
void tally_open(struct scene *scene);
