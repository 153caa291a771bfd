#include "platform/bucket/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/mem.h"

#define PIECE_BYTES (256 * KIB)

struct md5_text checksums_md5_text(const struct checksums *checksums)
{
    struct md5_text out;
    EVP_EncodeBlock((unsigned char *)out.text, checksums->md5, MD5_BYTES);
    return out;
}

bool checksums_verify(const struct checksums *given, const struct checksums *actual,
                      struct err *err)
{
    if (given->has_crc32c && actual->has_crc32c && given->crc32c != actual->crc32c)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the data's CRC32C is \"%s\", but \"%s\" was given, so it was not stored",
                       crc32c_format(actual->crc32c).text, crc32c_format(given->crc32c).text);
    if (given->has_md5 && actual->has_md5 && memcmp(given->md5, actual->md5, MD5_BYTES) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the data's MD5 is \"%s\", but \"%s\" was given, so it was not stored",
                       checksums_md5_text(actual).text, checksums_md5_text(given).text);
    return true;
}

void digest_init(struct digest *digest)
{
    *digest = (struct digest){.md5 = EVP_MD_CTX_new()};
    if (digest->md5 && !EVP_DigestInit_ex(digest->md5, EVP_md5(), NULL))
        digest_fini(digest);
}

void digest_fini(struct digest *digest)
{
    EVP_MD_CTX_free(digest->md5);
    digest->md5 = NULL;
}

void digest_add(struct digest *digest, struct slice bytes)
{
    digest->crc32c = crc32c_add(digest->crc32c, bytes);
    if (digest->md5)
        EVP_DigestUpdate(digest->md5, bytes.data, bytes.size);
}

static bool add_piece(void *digest, struct slice piece, struct err *err)
{
    digest_add(digest, piece);
    return true;
}

bool digest_add_file(struct digest *digest, int fd, uint64_t size, struct err *err)
{
    return read_in_pieces(fd, 0, size, add_piece, digest, err);
}

struct checksums digest_so_far(const struct digest *digest)
{
    struct checksums sums = {.has_crc32c = true, .crc32c = digest->crc32c};
    EVP_MD_CTX *copy = digest->md5 ? EVP_MD_CTX_new() : NULL;
    sums.has_md5 =
        copy && EVP_MD_CTX_copy_ex(copy, digest->md5) && EVP_DigestFinal_ex(copy, sums.md5, NULL);
    EVP_MD_CTX_free(copy);
    return sums;
}

bool read_in_pieces(int fd, uint64_t offset, uint64_t size,
                    bool (*take)(void *context, struct slice piece, struct err *err), void *context,
                    struct err *err)
{
    char *piece = NEW_ARRAY(char, MIN(size + 1, PIECE_BYTES));
    bool ok = true;
    for (uint64_t done = 0; ok && done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, piece, MIN(size - done, PIECE_BYTES), (off_t)(offset + done)));
        ok = got < 0    ? err_system(err, "cannot read the object")
             : got == 0 ? err_set(err, ERR_UNAVAILABLE, "the object shrank while it was being read")
                        : take(context, (struct slice){piece, (size_t)got}, err);
        done += (uint64_t)got;
    }
    free(piece);
    return ok;
}
