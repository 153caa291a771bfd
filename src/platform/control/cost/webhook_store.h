/* webhook_store.h: budgets' webhooks, which are sealed in the vault. A URL is often a credential.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/cost/budget.h"
#include "platform/control/cost/webhook.h"
#include "platform/control/yard.h"

MUST_USE bool webhook_store(struct txn *t, const struct yard *yard, const struct budget *b,
                            const struct webhook *hook, struct err *err);
/* Fails as vault_reveal does. */
MUST_USE bool webhook_load(struct txn *t, const struct yard *yard, const struct budget *b,
                           struct webhook *hook, struct err *err);
void webhook_forget(struct txn *t, const struct budget *b); /* if it has one */

/* Moves those that an earlier release stored in plain text. */
MUST_USE bool webhooks_seal(struct txn *t, const struct yard *yard, struct err *err);
