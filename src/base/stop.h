/* stop.h: SIGTERM and Ctrl-C as a request to stop at the next safe point. */
#pragma once
#include "base/err.h"

/* From now on SIGTERM, SIGINT and SIGHUP only record the request. A second Ctrl-C ends the
 * process at once. */
void stop_catch_signals(void);

bool stop_requested(void);
/* Fails with CANCELLED once a stop has been requested. */
MUST_USE bool stop_check(struct err *err);
/* Becomes readable once a stop has been requested, for poll. -1 before stop_catch_signals. */
int stop_descriptor(void);

/* Ends the process by that signal. The server then starts its job again, as it does not for an
 * exit with a failure. */
void stop_as_interrupted(int signal_number);
