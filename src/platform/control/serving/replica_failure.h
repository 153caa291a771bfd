/* replica_failure.h: whether a serving replica has failed, and how to tell its owner why. */
#pragma once
#include "platform/control/serving/replicas.h"

struct replica_limits {
    double start_seconds, unhealthy_seconds;
    int64_t since_us; /* no start counts from before this, as nobody was probing */
};

struct replica_failure {
    struct err why;       /* with the end of the replica's log */
    bool was_interrupted; /* from outside, so that another try may go better */
};

/* When, by clock_seconds, it will have failed unless its health changes; or INFINITY. */
double replica_deadline(const struct serving_replica *r, const struct replica_limits *limits);

/* For one that is not leaving. */
bool replica_has_failed(const struct yard *yard, struct txn *t, const struct serving_replica *r,
                        const struct replica_limits *limits, struct replica_failure *failure);
