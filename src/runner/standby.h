/* standby.h: a runner whose Python has imported its modules, and waits to become a replica.
 *
 * It has a stem of its own, and in place of the FIFO a socket to the server, its door:
 *
 *   runner -> server   the variables that have been read, each ending in a NUL, once it waits
 *   server -> runner   a replica's stem, with its locked claim, its FIFO and its secrets
 *   runner -> init     that claim and the replica's plan, through LISTENER_FD
 *
 * From there on it is that replica's runner like any other. The claim is still blank while it is
 * on its way, so if the standby dies first the replica is ABSENT again, and nothing of it has run.
 * A door that closes without a replica ends the standby, so none outlives the server. */
#pragma once
#include <stdint.h>

#include "base/macros.h"
#include "runner/transcript.h"

struct supervisor;

enum standby_stage {
    STANDBY_NONE, /* it never was one, or its init process has accepted the replica */
    STANDBY_UNCLAIMED,
    STANDBY_CLAIMED,
};

struct standby {
    enum standby_stage stage;
    int init_door;
    uint64_t log_offset;  /* where the lines begin that a cold start would have had too */
    struct buf early_log; /* those lines, once it is claimed */
};

/* Just before the job's stage. */
MUST_USE bool standby_begin(struct supervisor *s, struct err *err);
void standby_announce(struct slice variables_read);

/* While it is unclaimed: takes the replica at the door, or notes that the door has closed. */
void standby_answer_door(struct supervisor *s);
/* Puts what the imports printed into the replica's log. */
void standby_replay_output(struct supervisor *s);
