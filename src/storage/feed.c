#include "storage/feed.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "storage/driver.h"

#define READ_BYTES (256 * KIB)
#define LOOK_UP_EVERY_MS 100

bool feed_open(struct feed *f, const struct store *s, struct channel from, struct err *err)
{
    *f = (struct feed){s, from};
    return fstat(from.fd, &f->first_seen) == 0 || err_system(err, "cannot read %s", from.name);
}

static bool check_unchanged(const struct feed *f, struct err *err)
{
    struct stat now;
    return !S_ISREG(f->first_seen.st_mode) || fstat(f->from.fd, &now) != 0 ||
           version_equal(version_of_file(&now), version_of_file(&f->first_seen)) ||
           err_set(err, ERR_FAILED_PRECONDITION, "%s changed while it was being read",
                   f->from.name);
}

static bool read_some(struct feed *f, struct buf *chunk, size_t size, struct err *err)
{
    char *room = buf_reserve(chunk, size);
    if (!buf_check(chunk, "a chunk", err))
        return false;
    if (poll(&(struct pollfd){f->from.fd, POLLIN}, 1, LOOK_UP_EVERY_MS) <= 0)
        return true;
    ssize_t got = read(f->from.fd, room, size);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN || err_system(err, "cannot read %s", f->from.name);
    chunk->size += (size_t)got;
    f->has_ended = got == 0;
    return true;
}

bool feed_read(struct feed *f, struct buf *chunk, size_t size, struct err *err)
{
    buf_clear(chunk);
    /* What cancels us may also end what writes to our pipe, and that end is not the data's. */
    while (!f->has_ended && chunk->size < size)
        if (!read_some(f, chunk, MIN(size - chunk->size, READ_BYTES), err) ||
            !driver_check_wanted(f->store, err))
            return false;
    f->size += chunk->size;
    f->crc32c = crc32c_add(f->crc32c, buf_slice(chunk));
    return check_unchanged(f, err);
}

bool feed_foresee(const struct feed *f, uint32_t *crc32c)
{
    *crc32c = f->crc32c;
    if (f->has_ended)
        return true;
    if (f->from.original) {
        *crc32c = f->from.original->crc32c;
        return f->from.original->has_crc32c;
    }
    off_t offset = S_ISREG(f->first_seen.st_mode) ? lseek(f->from.fd, 0, SEEK_CUR) : -1;
    char bytes[READ_BYTES / 2];
    struct err ignored;
    while (offset >= 0 && driver_check_wanted(f->store, &ignored)) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(f->from.fd, bytes, sizeof bytes, offset));
        if (got <= 0)
            return got == 0;
        *crc32c = crc32c_add(*crc32c, (struct slice){bytes, (size_t)got});
        offset += got;
    }
    return false;
}
