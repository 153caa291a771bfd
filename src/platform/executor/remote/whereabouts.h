/* whereabouts.h: which nodes have staged which data, and so are likely to have it in their caches.
 *
 * It is only a hint. A node that has dropped the data since fetches it again, as any other would.
 *
 * Threads: any. It has a lock of its own. */
#pragma once
#include <pthread.h>

#include "platform/executor/executor.h"

#define WHEREABOUTS_MAX_NAMES 4096 /* the ones that were staged last */
#define WHEREABOUTS_MAX_NODES 64   /* for each, likewise */

struct whereabouts {
    pthread_mutex_t lock, saving;
    struct path file;
    json_t *names; /* from "PROJECT NAME" to an object from nodes to bytes; each the oldest first */
};

void whereabouts_init(struct whereabouts *w, const char *file); /* reads what it can of it */
void whereabouts_fini(struct whereabouts *w);

/* `held` is an object from names (wanted.h) to bytes. It writes the file. */
void whereabouts_note(struct whereabouts *w, const char *project, const char *node, json_t *held);

/* A new array of the nodes that hold any of what the gang names, the most first; or NULL. */
json_t *whereabouts_rank(struct whereabouts *w, const struct gang_plan *plan);
