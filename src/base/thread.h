/* thread.h: starting threads. */
#pragma once
#include <pthread.h>

#include "base/err.h"

/* The thread blocks every signal that another process can send, so those reach the main thread.
 * `name` shows in top and gdb, and has at most 15 characters. */
MUST_USE bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument, struct err *err);

/* One whose timed waits go by CLOCK_MONOTONIC. */
void thread_init_condition(pthread_cond_t *condition);
