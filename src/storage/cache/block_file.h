/* block_file.h: one block of a shelf on disk: its bytes, then its key, then a trailer. The bytes
 * come first, so that a file system can share them with a copy. */
#pragma once
#include "storage/cache/shelf.h"

uint64_t block_file_size(const char *key, uint64_t size);

/* Completes a file that has its bytes. */
MUST_USE bool block_file_seal(int fd, const char *key, uint64_t size);
/* `key` has room for SHELF_KEY_MAX_BYTES and a NUL. */
MUST_USE bool block_file_describe(int fd, char *key, uint64_t *size);
bool block_file_is_sound(int fd, const char *key, uint64_t size); /* reads all of it */

/* These are of the first `size` bytes of any file. */
MUST_USE bool block_file_checksum(int fd, uint64_t size, uint32_t *crc32c);
MUST_USE bool block_file_copy(int fd, uint64_t size, struct channel to, struct err *err);
