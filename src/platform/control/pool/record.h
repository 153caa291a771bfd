/* record.h: a pool as it is stored: Google's PersistentResource, and what we keep beside it.
 *
 *     PROVISIONING --(its room is granted)--> RUNNING <--> UPDATING, REBOOTING
 *     ERROR: the site can no longer hold it. A reboot or an update tries again.
 *     STOPPING: its jobs have been cancelled, and it goes when they have ended.
 *
 * Invariants:
 *  1. It has an operation exactly while it is neither RUNNING nor in ERROR.
 *  2. It has a reservation (reservations.h) unless it is in ERROR, or STOPPING after that.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/workload.h"

#define POOL_COLLECTION "persistentResources"

enum pool_state {
    POOL_PROVISIONING,
    POOL_RUNNING,
    POOL_UPDATING,
    POOL_REBOOTING,
    POOL_ERROR,
    POOL_STOPPING,
};

struct pool_record {
    int64_t id; /* never used again, unlike the name */
    char name[256];
    struct project project;
    char submitter[256]; /* these three as in struct workload */
    int64_t identity;
    bool is_trusted;

    enum pool_state state;
    char operation[320];
    char progress[512]; /* why that waits, as it was last told */
    int64_t boot;
    json_t *resource, *options; /* owned, like the next */
    json_t *previous;           /* the resourcePools from before an update that is under way */
};

/* Fails with NOT_FOUND. Finish the record in either case. */
MUST_USE bool pool_record_load(struct txn *t, const char *name, struct pool_record *p,
                               struct err *err);
void pool_record_fini(struct pool_record *p);
MUST_USE bool pool_record_save(struct txn *t, struct pool_record *p, struct err *err);

bool pool_record_is_up(const struct pool_record *p); /* whether it keeps things warm */
const char *pool_state_name(enum pool_state state);

typedef bool pool_visitor(const struct yard *yard, struct txn *t, struct pool_record *p,
                          void *context, struct err *err);

/* Visits the pools that a cursor names in its first column. The visitor may change them. */
MUST_USE bool pool_records_visit(const struct yard *yard, struct cursor names, pool_visitor *visit,
                                 void *context, struct err *err);
