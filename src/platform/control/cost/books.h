/* books.h: what all stored sums share: their currency, and a count of changes.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/cost/prices.h"
#include "platform/db/db.h"

struct books {
    char currency[8]; /* "" if the site has never had a price list */
    int64_t revision;
};

struct books books_of(struct txn *t);
/* Has the bursar look again, once the control loop is woken. */
void books_touch(struct txn *t);

/* Takes the price list's currency. Sums in another are converted at its rate of exchange, without
 * which this fails with INVALID_ARGUMENT. */
MUST_USE bool books_open(struct txn *t, const struct prices *prices, struct err *err);
