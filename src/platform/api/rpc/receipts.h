/* receipts.h: a job may repeat a request for a change, and have it made only once.
 *
 * It sends the header Idempotency-Key. The answer is stored by the transaction that makes the
 * change, and is given again whenever that job, in any attempt, calls that method with that key.
 * Receipts last as long as their job. The header means nothing from any other caller. */
#pragma once
#include "platform/api/rpc/rpc.h"

/* A new copy of the answer that this request has had already, or NULL. */
json_t *receipt_find(const struct rpc *rpc);

/* If two copies of a request race, this fails the transaction of the later one. */
void receipt_keep(const struct rpc *rpc, struct txn *t, const json_t *response);
