#include "storage/cache/block_file.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc32c.h"

#define MAGIC "trainyard-block 1"
#define PIECE_BYTES (128 * KIB)

struct trailer {
    uint32_t crc32c, key_bytes; /* in this machine's byte order */
    char magic[24];
};

uint64_t block_file_size(const char *key, uint64_t size)
{
    return size + strlen(key) + sizeof(struct trailer);
}

bool block_file_checksum(int fd, uint64_t size, uint32_t *crc32c)
{
    char piece[PIECE_BYTES];
    *crc32c = 0;
    for (uint64_t at = 0; at < size;) {
        ssize_t got = pread(fd, piece, MIN(size - at, sizeof piece), (off_t)at);
        if (got <= 0)
            return false;
        *crc32c = crc32c_add(*crc32c, (struct slice){piece, (size_t)got});
        at += (uint64_t)got;
    }
    return true;
}

bool block_file_seal(int fd, const char *key, uint64_t size)
{
    struct trailer t = {.key_bytes = (uint32_t)strlen(key), MAGIC};
    return block_file_checksum(fd, size, &t.crc32c) &&
           pwrite(fd, key, t.key_bytes, (off_t)size) == (ssize_t)t.key_bytes &&
           pwrite(fd, &t, sizeof t, (off_t)(size + t.key_bytes)) == sizeof t;
}

static bool read_end(int fd, struct trailer *t, char *key, uint64_t *size)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size < (off_t)sizeof *t)
        return false;
    off_t end = status.st_size - (off_t)sizeof *t;
    if (pread(fd, t, sizeof *t, end) != sizeof *t || memcmp(t->magic, MAGIC, sizeof MAGIC) != 0 ||
        t->key_bytes > SHELF_KEY_MAX_BYTES || t->key_bytes > end)
        return false;
    *size = (uint64_t)end - t->key_bytes;
    key[t->key_bytes] = '\0';
    return pread(fd, key, t->key_bytes, (off_t)*size) == (ssize_t)t->key_bytes;
}

bool block_file_describe(int fd, char *key, uint64_t *size)
{
    return read_end(fd, &(struct trailer){0}, key, size);
}

bool block_file_is_sound(int fd, const char *key, uint64_t size)
{
    struct trailer t;
    char its_key[SHELF_KEY_MAX_BYTES + 1];
    uint64_t its_size;
    uint32_t crc32c;
    return read_end(fd, &t, its_key, &its_size) && its_size == size && strcmp(its_key, key) == 0 &&
           block_file_checksum(fd, size, &crc32c) && crc32c == t.crc32c;
}

bool block_file_copy(int fd, uint64_t size, struct channel to, struct err *err)
{
    off_t at = 0;
    while ((uint64_t)at < size && copy_file_range(fd, &at, to.fd, NULL, size - (uint64_t)at, 0) > 0)
        continue;
    for (char piece[PIECE_BYTES]; (uint64_t)at < size;) { /* as between two file systems */
        ssize_t got = pread(fd, piece, MIN(size - (uint64_t)at, sizeof piece), at);
        if (got == 0)
            return err_set(err, ERR_ABORTED, "what was being copied to %s has shrunk", to.name);
        if (got < 0)
            return err_system(err, "cannot read what was being copied to %s", to.name);
        if (!file_write_all(to.fd, (struct slice){piece, (size_t)got}, to.name, err))
            return false;
        at += got;
    }
    return true;
}
