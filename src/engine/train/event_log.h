/* event_log.h: a run's losses and rates, as event files that TensorBoard opens.
 *
 *     FOLDER/ALGORITHM/events.out.tfevents.SECONDS.trainyard.MICROSECONDS.RUN
 *
 * Each attempt writes files of its own, and begins by telling readers to forget the steps that it
 * will take again. What is logged before a checkpoint is written before it, so a resumed run has
 * each step once. A log that cannot be written gets a warning, and training goes on.
 *
 * Threads: the training thread. */
#pragma once
#include "base/file.h"
#include "base/json.h"
#include "engine/model/architecture.h"
#include "events/writer.h"

#define LOG_FOLDER "logs"
#define EVENT_FILES "events.out.tfevents.*.trainyard.*"

/* Set the first two, and zero the rest. */
struct event_log {
    const char *folder;
    uint64_t run;     /* the same for each of its attempts */
    struct path path; /* of the open file, or "" */
    int fd;
    struct buf pending;
    double next_flush; /* by clock_seconds */
    bool has_failed;
};

/* Begins an algorithm's file, whose first step will be `step`. */
void event_log_open(struct event_log *log, enum algorithm algorithm, uint64_t step);
void event_log_close(struct event_log *log);

/* They reach the file at once after a quiet second, and otherwise with a later call. */
void event_log_add(struct event_log *log, uint64_t step, const struct named_scalar *scalars,
                   size_t count);
/* Those of metrics.h, as GROUP/NAME. */
void event_log_add_figures(struct event_log *log, uint64_t step, const char *group,
                           const json_t *figures);
void event_log_flush(struct event_log *log);

enum log_choice { LOGS_OF_THIS_RUN, LOGS_OF_OTHER_RUNS };

/* Only files with our own names, and the algorithms' folders that this empties. */
void event_log_remove(const struct event_log *log, enum log_choice choice);
