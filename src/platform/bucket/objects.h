/* objects.h: reading objects, whoever wrote them.
 *
 * An object is a regular file, or a placeholder: a folder with a row that says so. A file that
 * looks as its row describes has that row's generation, checksums and attributes. Any other gets a
 * generation from its change time, above all that its name had before; that needs no write, so
 * reading works on a full disk. hosted.h says how objects that are not files fit in.
 *
 * Threads: any but the network loop, with no write transaction open. */
#pragma once
#include <sys/stat.h>

#include "platform/bucket/catalog.h"
#include "platform/bucket/digest.h"
#include "storage/inventory.h"

/* A file that a job wrote is hashed when it is first asked for, unless it is larger than this. */
#define OBJECT_HASH_LIMIT ((uint64_t)4 * GIB)

/* What shows that a file is still the same. A placeholder's is all zeros. */
struct file_mark {
    int64_t inode, size, mtime_ns, ctime_ns;
};

struct file_mark file_mark_of(const struct stat *status);
/* Waits out the tick of the file's last write, so that any later one shows in its times. */
void file_mark_settle(const struct file_mark *mark);

struct object {
    char name[OBJECT_NAME_MAX + 1];
    struct revision revision; /* the generation is also when it was written, in microseconds */
    int64_t update_time_us;
    struct file_mark file;
    struct version version; /* if it is hosted */
    struct checksums checksums;
    json_t *attributes; /* owned, and may be NULL; their meaning is the caller's */

    bool is_news;             /* the database has yet to learn some of this */
    int64_t newest_on_record; /* of the name's generations, when it was looked up */
};

void object_fini(struct object *object); /* leaves it zeroed, and accepts that */

/* Fills a zeroed object, which needs object_fini whatever the result. It lacks checksums if they
 * would take reading more than `hash_limit` bytes. Unless `fd` is NULL, it gets a file for
 * object_read, to be closed; or -1 if the object has none, and on failure. Fails with NOT_FOUND. */
MUST_USE bool object_get(const struct bucket *bucket, const char *name,
                         const struct conditions *conditions, uint64_t hash_limit,
                         struct object *object, int *fd, struct err *err);

/* The same without the database, so it fills in only the name and the mark, and needs no finishing.
 * A placeholder counts as absent. */
MUST_USE bool object_open(const struct bucket *bucket, const char *name, struct object *object,
                          int *fd, struct err *err);

/* Hands over the bytes [offset, offset + size). Fails with UNAVAILABLE if they have gone. */
MUST_USE bool object_read(const struct bucket *bucket, const struct object *object, int fd,
                          uint64_t offset, uint64_t size, struct sink sink, struct err *err);

/* Appends a whole object. Fails with NOT_FOUND, or INVALID_ARGUMENT if it cannot fit. */
MUST_USE bool object_read_whole(const struct bucket *bucket, const char *name, struct buf *out,
                                struct err *err);

/* Fails with UNAVAILABLE if a job has written to the open file since object_get. */
MUST_USE bool object_check_unchanged(const struct object *object, int fd, struct err *err);

/* The steps of object_get, for the rest of this folder. */

/* An object that is absent is no failure here: its generation is 0. */
MUST_USE bool object_look(const struct bucket *bucket, const char *name, struct object *object,
                          int *fd, struct err *err);
MUST_USE bool object_look_held(const struct bucket *bucket, const char *name, struct object *object,
                               int *fd, struct err *err);
/* Fails unless the object exists and meets the conditions. */
MUST_USE bool object_require(const struct bucket *bucket, const char *name,
                             const struct object *object, const struct conditions *conditions,
                             struct err *err);
bool object_has_changed(const struct object *object, struct err *err); /* says so, and fails */
void object_hash(const struct bucket *bucket, struct object *object);  /* if it can */
void objects_remember(const struct bucket *bucket, const struct object *objects, size_t count);
