/* writes.h: changing objects.
 *
 * A new file takes its name in four steps, all under a hold on the name:
 *  1. The file is synced, out of sight.
 *  2. Its row is committed beside the old one, with the audit record.
 *  3. It is renamed into place, and the folders are synced.
 *  4. Its row learns the ctime that the rename gave it, and the old row goes.
 * A row counts only while its file is there. So a crash or a full disk before step 3 leaves the
 * old object as it was, and one after it leaves the new one, each with its own attributes.
 *
 * For a backing that is a folder, step 1 copies the file to its file system. For a hosted bucket,
 * step 3 is an upload, and the row learns its version only in step 4: a crash between the two
 * leaves the new object without its attributes.
 *
 * Each call that fills an object takes a zeroed one, which needs object_fini whatever the result.
 * Threads: any but the network loop, with no write transaction open. */
#pragma once
#include "platform/bucket/draft.h"
#include "platform/bucket/objects.h"

/* Whether object_publish would take the name as things stand, to ask before the bytes come. */
MUST_USE bool object_check_write(const struct bucket *bucket, const char *name,
                                 const struct change *change, struct err *err);

/* What an object is to be, besides its bytes. */
struct object_plan {
    const char *name;
    json_t *attributes;     /* may be NULL */
    struct checksums given; /* those that the bytes must have */
};

/* Makes the draft the object. The draft is still the caller's to discard. */
MUST_USE bool object_publish(const struct bucket *bucket, const struct object_plan *plan,
                             struct draft *draft, const struct change *change,
                             struct object *object, struct err *err);

/* `edit` changes the attributes, which are never NULL there, in place. */
MUST_USE bool object_edit(const struct bucket *bucket, const char *name,
                          bool (*edit)(void *context, json_t *attributes, struct err *err),
                          const struct change *change, struct object *object, struct err *err);

/* Renames within a bucket. The change's conditions are those on the new name. */
MUST_USE bool object_move(const struct bucket *bucket, const char *from,
                          const struct conditions *from_conditions, const char *to,
                          const struct change *change, struct object *object, struct err *err);

/* Works on a full disk too. */
MUST_USE bool object_delete(const struct bucket *bucket, const char *name,
                            const struct change *change, struct err *err);
