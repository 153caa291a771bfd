/* rollout.h: the moves of a rollout, which replaces one of an endpoint's deployed models by another
 * version. The API makes some, and the pilot (pilot.h) the rest.
 *
 * Invariants:
 *  1. It only ever divides the old version's share. Other deployed models keep theirs.
 *  2. While the new version is on trial, the old one is its fallback.
 *  3. A move and its record are one commit, so a restart finds the two in agreement.
 *
 * Threads: any, inside a write transaction. Call control_wake or control_sync after the commit. */
#pragma once
#include "platform/control/rollout/record.h"
#include "platform/control/workload.h"

struct rollout_wish {
    const char *endpoint;
    const char *model;      /* as DeployedModel.model takes it, with the project's number */
    const char *replace;    /* a deployed model's id; NULL for the only one that has traffic */
    const json_t *labelled; /* may be NULL */
    struct rollout_plan plan;
};

MUST_USE bool rollout_begin(const struct yard *yard, struct txn *t, const struct submitter *by,
                            const struct rollout_wish *wish, struct rollout *r, struct err *err);

/* Takes it to its next phase or step, and saves it. It must not be at its last step. */
MUST_USE bool rollout_advance(struct txn *t, struct rollout *r, struct err *err);

/* Gives the traffic to the version that has won, undeploys the other, and saves it. An interrupted
 * rollout leaves both as they are. Fails with FAILED_PRECONDITION if it has an outcome already. */
MUST_USE bool rollout_conclude(struct txn *t, struct rollout *r, enum outcome outcome,
                               const char *reason, struct err *err);

/* These two only read. */

/* What has happened to a rollout with no outcome: NONE, FAILED or INTERRUPTED, with the reason. */
enum outcome rollout_mishap(struct txn *t, const struct rollout *r, struct buf *reason);

/* Whether the fleet has done what the phase waits for: deployed the one, or drained the other. */
bool rollout_fleet_is_done(struct txn *t, const struct rollout *r);
