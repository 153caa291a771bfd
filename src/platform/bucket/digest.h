/* digest.h: the two checksums that Cloud Storage gives an object. */
#pragma once
#include <stdint.h>

#include "base/err.h"
#include "base/slice.h"

#define MD5_BYTES 16

struct checksums {
    bool has_crc32c, has_md5;
    uint32_t crc32c;
    unsigned char md5[MD5_BYTES];
};

struct md5_text {
    char text[25];
};

struct md5_text checksums_md5_text(const struct checksums *checksums); /* in base64 */

/* Compares those that both have. Fails with INVALID_ARGUMENT. */
MUST_USE bool checksums_verify(const struct checksums *given, const struct checksums *actual,
                               struct err *err);

/* Checksums in the making. Zeroed, it makes CRC-32C alone, which is ten times quicker. */
struct digest {
    uint32_t crc32c;
    struct evp_md_ctx_st *md5;
};

void digest_init(struct digest *digest); /* with MD5 too, unless OpenSSL's policy forbids it */
void digest_fini(struct digest *digest);
void digest_add(struct digest *digest, struct slice bytes);
MUST_USE bool digest_add_file(struct digest *digest, int fd, uint64_t size, struct err *err);
struct checksums digest_so_far(const struct digest *digest);

struct sink {
    bool (*take)(void *context, struct slice piece, struct err *err);
    void *context;
};

/* Hands `take` the bytes [offset, offset + size) in pieces. A file that turns out short is
 * UNAVAILABLE, as someone is changing it. */
MUST_USE bool read_in_pieces(int fd, uint64_t offset, uint64_t size,
                             bool (*take)(void *context, struct slice piece, struct err *err),
                             void *context, struct err *err);
