/* image_pins.h: the digest that each image of a workload stood for when it was first pulled.
 *
 * Workloads that share a log, as the replicas of a deployed model do, share their pins too. A pin
 * never changes, and goes when its job or its deployment does.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/attempt.h"

/* Each gives a new object from images to digests, or NULL if there are none. */
json_t *image_pins_of(struct txn *t, const char *log);
/* Those of the replicas that have just changed. For the control loop. */
json_t *image_pins_observe(struct executor *e, const struct attempt *a);

void image_pins_save(struct txn *t, const struct workload *w, const json_t *pins);

/* Adds "imageDigest" to a provenance that has its "job" and "image", if that ran in a container. */
void image_pins_note(struct txn *t, json_t *provenance);
