/* fair_share.h: the order of the queue.
 *
 * A gang's share is its largest part of any one of the site's resources (Ghodsi et al., "Dominant
 * Resource Fairness", 2011). A project's past use is the mean of the shares that it has held, with
 * weights that halve each day, so 1 stands for having had the whole site for ever. */
#pragma once
#include "platform/scheduler/scene.h"

double fair_share_of(const struct amount *need, const struct amount *site);

double fair_share_decayed(double past_use, int64_t elapsed_us);
/* What holding that share until now, for so long, has added to past use. */
double fair_share_accrued(double share, int64_t held_us);

/* Sorts the queue: services by age, then jobs, then spot jobs, then those that have a decision
 * already. Jobs go by the turn, by priority, and then by how much their project would have had for
 * its weight once its earlier ones had started. */
void fair_share_sort(struct scene *scene);
