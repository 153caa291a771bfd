/* holds.h: turns at changing an object, so that a precondition still stands when it is acted on.
 * Only those who want the same name wait for each other. Threads: any. */
#pragma once
#include <pthread.h>
#include <stdint.h>

/* It lives on its holder's stack. Without names it holds the whole bucket. */
struct hold {
    int64_t bucket_id;
    const char *names[2];
    struct hold *next;
};

struct holds {
    pthread_mutex_t lock;
    pthread_cond_t released;
    struct hold *taken;
};

void holds_init(struct holds *holds);
void holds_fini(struct holds *holds);

/* A thread has one hold at a time, and takes it before any write transaction. */
void hold_take(struct holds *holds, struct hold *hold);
void hold_release(struct holds *holds, struct hold *hold);
