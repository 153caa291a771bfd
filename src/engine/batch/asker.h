/* asker.h: one connection to a model server, which gets predictions for rows.
 *
 * A server refuses a whole request for the sake of one instance. So a refused request is halved
 * until the rows at fault stand alone, and no row fails for its neighbour.
 *
 * Threads: one at a time for an asker. */
#pragma once
#include <stdatomic.h>

#include "engine/batch/order.h"
#include "engine/batch/row.h"

struct asker;

/* `replica` is the path of its socket. Borrows its arguments. It gives up, with CANCELLED, soon
 * after `is_called_off` is set. */
MUST_USE struct asker *asker_new(const struct batch_order *order, const char *replica,
                                 const atomic_bool *is_called_off, struct err *err);
void asker_free(struct asker *asker); /* accepts NULL */

/* Waits for the model to load. */
MUST_USE bool asker_wait(struct asker *asker, struct err *err);

/* Gives each row that has not failed a prediction, or a code and a reason, which lie in `arena`.
 * Fails only for a fault that is not a row's: with UNAVAILABLE if the server has gone. */
MUST_USE bool asker_predict(struct asker *asker, struct batch_row *rows, size_t count,
                            struct arena *arena, struct err *err);
