/* reservations.h: the room of pools, as it is stored. Whoever keeps a pool says what it wants, and
 * the queue grants that once the site and the project's quota have room (queue.h).
 *
 * Invariant: reserved <= wanted <= maximum, in every dimension.
 *
 * Threads: any, inside a transaction. Call control_wake after committing a change. */
#pragma once
#include "platform/control/policy.h"
#include "platform/db/projects.h"

struct reservation {
    char pool[256];         /* the name that workloads give */
    int64_t project;        /* its number */
    struct amount wanted;   /* to be kept for the pool's jobs at all times */
    struct amount reserved; /* and what is, so far */
    struct amount maximum;  /* that they may hold together, if there is room */
};

/* Creates or changes one. It gives up at once what it no longer wants. Only CPUs, memory and
 * accelerators count; policy_amount gives them for one replica. */
void reservation_set(struct txn *t, const struct policy *policy, const char *pool, int64_t project,
                     struct amount wanted, struct amount maximum);
void reservation_grant(struct txn *t, const struct policy *policy, const char *pool,
                       struct amount reserved);
void reservation_remove(struct txn *t, const char *pool);

bool reservation_find(struct txn *t, const struct policy *policy, const char *pool,
                      struct reservation *r);
bool reservation_is_granted(const struct reservation *r);

/* A new array of them all, the oldest first. */
struct reservation *reservations_load(struct txn *t, const struct policy *policy, size_t *count);
