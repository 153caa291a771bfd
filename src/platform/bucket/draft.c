#include "platform/bucket/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/entropy.h"
#include "platform/bucket/store.h"

#define WRITEBACK_BYTES (8 * MIB)

bool draft_open(struct draft *draft, struct buckets *store, struct err *err)
{
    *draft = (struct draft){0};
    snprintf(draft->name, sizeof draft->name, DRAFT_PREFIX "%s", entropy_text().text);
    draft->fd = openat(store->staging_fd, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft->fd < 0)
        return err_system(err, "cannot store the object");
    draft->store = store;
    digest_init(&draft->digest);
    return true;
}

void draft_discard(struct draft *draft)
{
    if (!draft->store)
        return;
    if (*draft->name)
        unlinkat(draft->store->staging_fd, draft->name, 0);
    close(draft->fd);
    digest_fini(&draft->digest);
    *draft = (struct draft){0};
}

bool draft_check_space(const struct buckets *store, uint64_t bytes, struct err *err)
{
    return folder_check_space(store->root.text, bytes, "the object", err);
}

bool draft_add(struct draft *draft, struct slice bytes, struct err *err)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(
            pwrite(draft->fd, bytes.data + done, bytes.size - done, (off_t)(draft->size + done)));
        if (wrote < 0)
            return err_system(err, "cannot store the object");
        done += (size_t)wrote;
    }
    digest_add(&draft->digest, bytes);
    draft->size += bytes.size;

    /* The disk works while we hash, and the final sync has little left to wait for. */
    uint64_t waiting = draft->size - draft->size_at_writeback;
    if (waiting >= WRITEBACK_BYTES) {
        sync_file_range(draft->fd, (off_t)draft->size_at_writeback, (off_t)waiting,
                        SYNC_FILE_RANGE_WRITE);
        draft->size_at_writeback = draft->size;
    }
    return true;
}

/* The cut drops whatever a failed write left past the end. */
bool draft_sync(struct draft *draft, struct err *err)
{
    return (ftruncate(draft->fd, (off_t)draft->size) == 0 && fsync(draft->fd) == 0) ||
           err_system(err, "cannot store the object");
}
