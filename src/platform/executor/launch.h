/* launch.h: the server's side of protocol.h: starting a replica's runner, and asking it to stop. */
#pragma once
#include "runner/plan.h"

/* Does nothing unless the replica is ABSENT. When it returns, the replica no longer is. */
MUST_USE bool launch_runner(const char *stem, const struct run_plan *plan, struct err *err);
/* The same, but a standby becomes its runner. If this fails, the replica is still ABSENT. */
MUST_USE bool launch_through_door(const char *stem, const struct run_plan *plan, int door,
                                  struct err *err);
/* The caller closes `*door`, even after a failure, unless it is -1. */
MUST_USE bool launch_standby(const char *stem, const struct run_plan *plan, int *door,
                             struct err *err);

/* As launch_runner, for a command of our own; see runner/attendant.h. */
MUST_USE bool launch_attendant(const char *stem, const char *runner, const struct words *command,
                               const struct words *env, int input, int news_fd, struct err *err);

void launch_request_stop(const char *fifo, double grace_seconds);

/* Stops those replicas with no grace, waits a few seconds at most, and cleans up after them. */
void launch_kill_all(const struct words *stems);

/* Does what a runner that was killed could not: see run_plan_clean_up. */
void launch_clean_up(const char *plan_path, bool only_processes);

/* Runners are orphans, so they come back to a server that is the first process of a container. */
void launch_reap_orphans(void);

/* What a replica's processes have used so far. Fails once its runner has gone. */
bool launch_cpu_seconds(const char *plan_path, double *seconds);
