/* claim.h: the file that says whether a replica has run, and how it ended.
 *
 * The server makes the file blank, locks it, and hands the lock to the runner, which shares it with
 * its init process. So no process id is ever recorded, and the file says it all:
 *
 *                 locked      not locked
 *     blank       PREPARING   ABSENT
 *     under way   as written  ENDED, and lost
 *     ended       ENDED       ENDED
 *
 * The record is one sector, rewritten in place: a crash does not tear it, and it needs no room on
 * a disk that has filled up since. */
#pragma once
#include <stdint.h>

#include "base/err.h"

enum replica_phase {
    REPLICA_ABSENT,    /* never started, so `start` may be called again */
    REPLICA_PREPARING, /* its environment is being built or installed into */
    REPLICA_RUNNING,
    REPLICA_ENDED,
};

enum replica_end {
    END_EXITED,        /* with `code` as its exit status */
    END_SIGNALLED,     /* by the signal `code`, and not at our request */
    END_OUT_OF_MEMORY, /* killed at its limit */
    END_STOPPED,       /* at our request */
    END_NOT_STARTED,   /* its environment or its command could not be made to run; see `detail` */
    END_LOST,          /* its runner died, or the machine restarted */
};

struct replica_status {
    enum replica_phase phase;
    enum replica_end end;
    int code;
    int64_t start_time_us, end_time_us; /* the start is that of its command, or 0 */
    char detail[512];
};

/* Gives the locked file in `*fd`, or -1 if the replica is not ABSENT. */
MUST_USE bool claim_take(const char *path, int *fd, struct err *err);
MUST_USE bool claim_write(int fd, const struct replica_status *status, struct err *err);

/* Fails, and knows nothing, only if the file is there and cannot be read. */
MUST_USE bool claim_read(const char *path, struct replica_status *status, struct err *err);
