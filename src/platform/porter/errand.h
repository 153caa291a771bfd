/* errand.h: what the parts of the porter share. */
#pragma once
#include "base/strset.h"
#include "platform/site/clients.h"
#include "runner/portage.h"
#include "storage/store.h"

#define RUNNER_FD 0

struct errand {
    const char *stem;
    struct porter_plan plan;
    struct client_setup server;
    struct store store;        /* the main thread's */
    struct strset buckets;     /* those that it is for */
    _Atomic double hurried_at; /* when the replica was told to stop; or 0 */
};

/* The caller frees its client. */
MUST_USE bool errand_connect(const struct errand *e, struct store *store, struct err *err);
bool errand_covers(const struct errand *e, const char *uri);
struct path errand_path(const struct errand *e, const char *uri);

PRINTF_LIKE(2) void errand_say(enum porter_word word, const char *format, ...);

/* After a failure: whether it is of a kind that passes, and has not lasted too long. If so it has
 * paused. `*since` starts as 0. */
bool errand_may_retry(const struct errand *e, const struct err *err, double *since);
