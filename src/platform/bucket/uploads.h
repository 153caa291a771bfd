/* uploads.h: objects that come in several requests, and across restarts of the server.
 *
 * Bytes are placed by their offset, and those that are already there are skipped. So a chunk may be
 * sent again, even while its first attempt is still coming in.
 *
 * Threads: any but the network loop. Several may have one upload open. */
#pragma once
#include "base/entropy.h"
#include "base/timestamp.h"
#include "platform/bucket/writes.h"

#define UPLOAD_LIFETIME_US (SECOND_US * 60 * 60 * 24 * 7)
#define UPLOAD_SIZE_UNKNOWN INT64_C(-1)

struct upload;

/* `request` is kept for the caller. Whoever knows `id` can open the upload. */
MUST_USE bool upload_create(const struct bucket *bucket, const char *name, const json_t *request,
                            int64_t total, struct entropy_text *id, struct err *err);

/* What an upload was created with. */
struct upload_terms {
    struct bucket bucket;
    char name[OBJECT_NAME_MAX + 1];
    json_t *request;
};

void upload_terms_fini(struct upload_terms *terms);

/* Fills zeroed terms, which need finishing whatever the result. Fails with NOT_FOUND. */
MUST_USE struct upload *upload_open(struct buckets *store, const char *id,
                                    struct upload_terms *terms, struct err *err);
void upload_close(struct upload *upload); /* accepts NULL */

/* These fail with INVALID_ARGUMENT at a gap, or where sizes disagree. */
MUST_USE bool upload_set_total(struct upload *upload, int64_t total, struct err *err);
MUST_USE bool upload_write(struct upload *upload, uint64_t offset, struct slice bytes,
                           struct err *err);

struct upload_progress {
    int64_t size, total;
    int64_t generation; /* of the object, once it has been made; otherwise 0 */
};

/* Makes durable what has been written, and says how much that is. */
MUST_USE bool upload_save(struct upload *upload, struct upload_progress *progress, struct err *err);

/* object_publish with what has been written. Finishing again gives the object, while it lasts. A
 * refusal that trying again cannot mend ends the upload. */
MUST_USE bool upload_finish(struct upload *upload, const struct bucket *bucket,
                            const struct object_plan *plan, const struct change *change,
                            struct object *object, struct err *err);

void upload_cancel(struct upload *upload);

/* Removes the uploads that have expired by then, and the files of those that are gone. */
void uploads_expire(struct buckets *store, int64_t now_us);
/* Frees the memory of those last used before then. Resuming one reads its file again. */
void uploads_unload_idle(struct buckets *store, int64_t before_us);
