/* errands.h: threads that each see to one connection, and that can all be called off. */
#pragma once
#include "base/thread.h"

struct errands {
    pthread_mutex_t lock;
    pthread_cond_t is_idle;
    size_t count;
    int cancel_fd; /* readable once they are called off; every wait of theirs must include it */
};

void errands_init(struct errands *all);
void errands_fini(struct errands *all); /* calls them off, and waits for them */

/* From any thread. Returns whether `run` will be called. */
bool errands_start(struct errands *all, const char *name, void (*run)(void *), void *argument);

/* Waits for `fd`, which may be -1, to be readable. Returns false if they have been called off. */
bool errands_await(const struct errands *all, int fd, double seconds);
