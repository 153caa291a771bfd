/* ingest.h: moves what a gang has printed from the executor into the database, a batch at a time.
 *
 * Reading moves the replicas' offsets in memory. Store the batch and save the replicas in one
 * transaction, and no line is lost or doubled, wherever the server dies. */
#pragma once
#include "platform/control/attempt.h"

/* Start from zeros. */
struct log_batch {
    struct batch_line *lines;
    size_t count, capacity;
    struct arena texts;
    bool is_cut_short; /* there may be more to read at once */
};

void log_batch_fini(struct log_batch *batch);

/* A batch is small enough that storing it holds up other writers for milliseconds. */
void ingest_read(struct executor *e, struct attempt *a, struct log_batch *batch);
/* In order of time, with any remarks after the first line, which names the runtime. The batch
 * points into the attempt. */
void ingest_store(struct txn *t, const struct workload *w, struct log_batch *batch,
                  const struct remark *remarks);
