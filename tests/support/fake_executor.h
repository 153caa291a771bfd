/* fake_executor.h: an executor whose replicas do only what a test says, for the faults that real
 * processes cannot be made to have on cue. It counts the breaches of the seam's contract.
 *
 * Threads: any. Replicas are named by their position in the gang. Nothing listens at a replica's
 * address unless the test does. */
#pragma once
#include "platform/executor/executor.h"

struct executor *fake_executor_new(void); /* it has 4 CPUs and 16 GiB */
void fake_set_sandboxed(struct executor *e, bool is_sandboxed);

/* From now on, `start` fails with that code once the gang has that many replicas; 0 mends it. */
void fake_fail_starts(struct executor *e, enum err_code code, size_t after_replicas);
/* While so, `stop` leaves the replicas running. */
void fake_ignore_stops(struct executor *e, bool ignores);

void fake_add_gang(struct executor *e, const char *gang); /* with one replica running */
void fake_set_status(struct executor *e, const char *id, size_t replica,
                     struct replica_status status);
void fake_use_cpu(struct executor *e, const char *gang, size_t replica, double seconds);
void fake_print(struct executor *e, const char *id, size_t replica, const char *line);

struct fake_facts {
    bool exists;
    size_t started;     /* replicas */
    size_t start_calls; /* those that failed too */
    size_t stop_calls, lines_read;
};

struct fake_facts fake_facts(struct executor *e, const char *gang);
size_t fake_breaches(struct executor *e); /* such as starting a gang that was removed */
