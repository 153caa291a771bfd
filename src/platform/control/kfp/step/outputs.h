/* outputs.h: what a step's job has left: KFP's ExecutorOutput, and a file for each parameter that
 * is not in it. Failures name the output.
 *
 * Threads: chores. */
#pragma once
#include "platform/control/kfp/step/record.h"

#define EXECUTOR_OUTPUT_MAX_BYTES (4 * MIB)
#define PARAMETER_FILE_MAX_BYTES MIB
#define OUTPUT_MAX_ARTIFACTS 1000 /* in one list */

/* A step's files, by their names in its folder. */
struct output_files {
    /* Appends one of at most `out->limit` bytes. Fails with NOT_FOUND if there is none. */
    bool (*read)(void *context, const char *name, struct buf *out, struct err *err);
    void *context;
};

/* New outputs (see step.h). `promised` is the "outputs" of its executor input. An artifact is not
 * stored yet, and has no name if it is one more than was promised. */
MUST_USE json_t *outputs_gather(const json_t *component, const json_t *promised,
                                const struct output_files *files, struct err *err);

/* The same from its folder, where it follows no link. */
MUST_USE json_t *outputs_read(struct buckets *buckets, const struct step *step,
                              const json_t *promised, struct err *err);
