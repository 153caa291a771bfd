/* workers.h: threads for work that may block, started as they are needed, up to a cap.
 * Threads: any may submit. */
#pragma once
#include <stddef.h>
#include <sys/queue.h>

#include "base/err.h"

/* Its owner keeps it alive, and submits it again only once it has begun to run. */
struct task {
    void (*run)(void *owner);
    void *owner;
    STAILQ_ENTRY(task) link;
};

STAILQ_HEAD(task_queue, task);

struct workers;

/* `name` must outlast them. */
MUST_USE struct workers *workers_start(const char *name, size_t most, struct err *err);
void workers_submit(struct workers *workers, struct task *task);
void workers_stop(struct workers *workers); /* runs what is queued first; accepts NULL */
