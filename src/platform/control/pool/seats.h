/* seats.h: the jobs of a pool, and the machines that they take in it.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/pool/record.h"

/* Whether the pool that a CustomJobSpec names, if it names one, can run it. `name` is that of the
 * job, or of anything else in its location. */
MUST_USE bool seats_check(struct txn *t, const char *name, const json_t *spec, struct err *err);

/* For a job that has passed: the first before its workload is queued, and the second after. */
void seats_choose_pool(struct workload *w, const json_t *spec);
void seats_take(struct txn *t, const struct workload *w, const json_t *spec);

/* Sets what a PersistentResource shows of its running jobs: each usedReplicaCount, and the
 * replicaCount of those that autoscale. These are never stored, so they are never behind. */
void seats_show(struct txn *t, json_t *resource);

typedef bool seat_visitor(struct txn *t, struct workload *w, const struct pool_record *p,
                          struct err *err);

/* Visits the pool's workloads that have not ended, oldest first. */
MUST_USE bool seats_visit(const struct yard *yard, struct txn *t, const struct pool_record *p,
                          seat_visitor *visit, struct err *err);

/* Whether the pool, as it is now, has the machines that one of its workloads takes. */
MUST_USE bool seats_still_fit(struct txn *t, const struct pool_record *p, int64_t workload,
                              struct err *err);
