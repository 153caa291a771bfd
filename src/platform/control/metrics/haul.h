/* haul.h: what one window of an event file holds, gathered by tag and then stored at once. */
#pragma once
#include "base/strset.h"
#include "events/reader.h"
#include "platform/db/projects.h"

#define JOB_MAX_METRICS 1000
#define JOB_MAX_POINTS 50000000
#define TAG_MAX_BYTES 500

/* A row of event_sources, with its job. */
struct event_source {
    int64_t workload, since_us;
    struct project project;
    const char *job, *uri, *tensorboard;
};

/* A zeroed one is empty. */
struct haul {
    struct strset tags;
    struct buf catches; /* for each tag, a struct of haul.c's */
    size_t point_count;
    bool rewinds; /* before its points, the run goes back to `start_step` */
    int64_t start_step;
    bool has_bad_tag;
};

void haul_fini(struct haul *haul);

/* False, taking nothing, for a start that must wait until the points before it are stored. */
bool haul_add(struct haul *haul, struct event event);

/* `run` is the file's folder below the source's, or "". */
MUST_USE bool haul_store(struct txn *t, const struct haul *haul, const struct event_source *source,
                         struct slice run, struct err *err);

/* Tells whoever lists the job's metrics. A repeated warning is kept once. */
PRINTF_LIKE(3)
void source_warn(struct txn *t, const struct event_source *source, const char *format, ...);
