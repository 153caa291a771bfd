/* service.h: the init process's part in a replica that answers HTTP.
 *
 *   router --> the socket --+--> one of our servers, which inherits it
 *                           `--> init --> 127.0.0.1:PORT, any other program
 *
 * Connections wait in the socket's queue until the program listens and its probes have a verdict.
 * A program that has a network of its own finds Trainyard's server at the usual address there: init
 * listens on it, and the runner, which is outside, carries the connections. */
#pragma once
#include "runner/steps.h"

/* For any replica that has a network to itself, whether or not it answers HTTP. */
void service_open_way_out(const struct service_plan *plan);

/* Starts the command, which `exec` is given, as step_spawn does. */
MUST_USE bool service_start(struct steps *s, step_work *exec, pid_t *pid, struct err *err);

/* Serves until the command ends, as step_wait waits. Fails if the startup probe does. */
MUST_USE bool service_wait(struct steps *s, pid_t pid, int *wait_status, struct err *err);
