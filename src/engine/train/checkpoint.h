/* checkpoint.h: a series of checkpoints, written in the background.
 *
 * Training pauses only to copy its state into a snapshot. A thread then checksums it and writes
 * SERIES-STEP.checkpoint, a safetensors file, under a temporary name; syncs it; renames it; and
 * only then removes all but the newest two.
 *
 * Threads: call from one thread. */
#pragma once
#include "engine/model/safetensors.h"

bool checkpoints_exist(const char *folder, const char *series);
void checkpoints_remove(const char *folder, const char *series); /* half-written ones too */

struct checkpointer;

/* Borrows both strings. */
struct checkpointer *checkpointer_new(const char *folder, const char *series);
void checkpointer_free(struct checkpointer *c); /* waits for any write; accepts NULL */

json_t *checkpoint_document_new(void);

/* Waits for the last write, takes the snapshot and the document, and starts writing. */
MUST_USE bool checkpointer_save(struct checkpointer *c, uint64_t step, json_t *document,
                                const struct stored_tensor *tensors, size_t count, struct err *err);

bool checkpointer_is_writing(const struct checkpointer *c);
/* Waits for the last write, and fails if it did. */
MUST_USE bool checkpointer_wait(struct checkpointer *c, struct err *err);

/* Opens the checkpoint with the highest step that is whole. Damaged ones above it are removed, with
 * a warning. Leaves `file->document` NULL if there is none. Close the file either way. */
MUST_USE bool checkpointer_open_newest(const struct checkpointer *c, struct safetensors *file,
                                       struct err *err);
