/* keeper.h: the process that stands between the runner and a container.
 *
 *   the runner --> the keeper --> podman run ···> trainyard-runner enter    see tenant.h
 *                      `------- the door ------------^   `- the init process
 *
 * An engine passes no descriptors in, and shows variables to whoever asks it. So the container's
 * entry point is our own static program, which connects to the door, a Unix socket, and is handed
 * the log's pipes, the socket to the runner, the plan and the replica's listener. From there on a
 * replica is run as in a sandbox, and the engine has learnt nothing of it but its image.
 *
 * The init process ends the container if the runner dies. The keeper holds the replica's claim
 * until the container is gone, and removes it by name if it lingers. */
#pragma once
#include "runner/plan.h"
#include "runner/protocol.h"

/* In a container's own folder on the host. The door stays for as long as a container may exist. */
#define KEEPER_DOOR "door"
#define KEEPER_LOGIN "login" /* a folder, which engines take for DOCKER_CONFIG */
#define KEEPER_LOGIN_FILE KEEPER_LOGIN "/config.json" /* emptied once the image has been pulled */
#define KEEPER_PID "pid"                              /* of the container's first process */

/* In the container. */
#define CONTAINER_RUNNER "/.trainyard/runner"
#define CONTAINER_DOOR "/.trainyard/door"

/* The descriptors that go through the door, in order. */
#define KEEPER_HANDS_IN                                                                            \
    {                                                                                              \
        1, 2, PARENT_FD, PLAN_FD, LISTENER_FD                                                      \
    }

/* For a process that has an init process's descriptors. If the plan has an enclave, `network` is
 * a path to that namespace. Returns its exit status. */
int keeper_main(const char *stem, const char *network);

bool keeper_may_have_container(const struct container_plan *c);
/* Removes the container if there may be one, and then its folder. Safe to repeat. */
void keeper_clean_up(const struct container_plan *c);
/* The runner's verb `sweep`: removes the container of the plan on standard input, in the
 * background.
 */
int keeper_sweep_main(void);
