/* enclave.h: a network that the replicas of one gang share, and that leads only to the server.
 *
 *   a replica --> the server's address, inside --> the warden, outside --> the server
 *
 * The first runner to ask makes the namespace and leaves a warden behind, which hands it to the
 * others at a Unix socket and carries the connections. So no replica depends on another's runner.
 * The warden goes when the last runner has closed its connection. */
#pragma once
#include "base/file.h"
#include "runner/plan.h"

struct enclave {
    int network, warden;
    struct path path; /* by which another program finds the network, while the member lives */
};

/* The caller must be a subreaper, with no child. It stays a member for as long as it lives. */
MUST_USE bool enclave_join(const struct run_plan *plan, struct enclave *enclave, struct err *err);

/* Moves the calling process, which must have one thread, inside. */
MUST_USE bool enclave_enter(const struct enclave *enclave, struct err *err);
