/* attempt.h: one run of a workload's gang, as it is stored, and what its replicas' ends add up to.
 */
#pragma once
#include "platform/control/workload.h"

struct replica {
    char name[48];
    struct replica_status status; /* final once it is ENDED */
    uint64_t log_offset;
    bool in_traceback;
    bool has_changed; /* since it was loaded */
};

/* Why the replicas that are left are being stopped. */
enum stop_reason {
    STOP_NONE,
    STOP_DECIDED /* by a replica's end */,
    STOP_CANCEL,
    STOP_TIMEOUT,
    STOP_EVICTION
};

struct gang_id {
    char text[80];
};

struct gang_id attempt_gang(const char *job_id, int number);

struct attempt {
    int64_t workload;
    int number;
    struct gang_id gang;
    int first_port;
    bool has_lines; /* in the log */
    enum stop_reason stop_reason;
    int64_t start_time_us; /* when all its replicas had started; these three are 0 until then */
    int64_t stop_time_us;  /* when the replicas are to be stopped */
    int64_t end_time_us;
    struct replica *replicas; /* the first is the primary */
    size_t count;
};

/* Stores the attempt numbered `w->attempt_count`, with loopback ports that nothing uses. Fails with
 * UNAVAILABLE if there are none. */
MUST_USE bool attempt_create(struct txn *t, const struct workload *w, const struct roster *roster,
                             struct err *err);

/* Whether there is one. Finish it in either case. */
bool attempt_load(struct txn *t, const struct workload *w, int number, struct attempt *a);
void attempt_fini(struct attempt *a);

void attempt_save(struct txn *t, const struct attempt *a);
void attempt_save_replicas(struct txn *t, const struct attempt *a); /* those that have changed */
void attempt_save_eviction(struct txn *t, const struct attempt *a, const char *reason);
void attempt_save_packages(struct txn *t, const struct attempt *a, const json_t *packages);

size_t attempt_count_in(const struct attempt *a, enum replica_phase phase);

/* The replica whose end decides the attempt, or NULL if none has yet: the primary if it succeeded
 * before any failed and all could be started, and otherwise the first to fail. One that we stopped
 * has not failed. */
const struct replica *attempt_decider(const struct attempt *a);

bool replica_succeeded(const struct replica *r);
/* Whether it ended through no fault of its program, so that another try may go better. */
bool replica_was_interrupted(const struct replica *r);

struct replica_summary {
    char text[600];
};

struct replica_summary replica_summarise(const struct replica *r); /* exited with status 3 */

/* Whether a replica was lost in an attempt before that one. */
bool attempts_had_loss(struct txn *t, int64_t workload, int number);

json_t *attempts_packages(struct txn *t,
                          int64_t workload); /* the latest, as a new object; or NULL */

/* A new {"attempts": [...], "packages": {...}}, with "images" if any ran in containers. */
json_t *attempts_describe(struct txn *t, const struct workload *w);
