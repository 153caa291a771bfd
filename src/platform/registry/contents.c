#include "platform/registry/contents.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

struct reading {
    const struct contents_reader *reader;
    EVP_MD_CTX *hash;
};

bool check_not_stopping(const atomic_bool *is_stopping, struct err *err)
{
    return !is_stopping || !*is_stopping || err_set(err, ERR_CANCELLED, "it was cancelled");
}

static bool check_hashed(bool ok, struct err *err)
{
    return ok || err_set(err, ERR_INTERNAL, "OpenSSL cannot compute SHA-256");
}

static bool take(void *context, struct slice piece, struct err *err)
{
    const struct reading *r = context;
    return check_not_stopping(r->reader->is_stopping, err) &&
           check_hashed(EVP_DigestUpdate(r->hash, piece.data, piece.size), err) &&
           (!r->reader->take || r->reader->take(r->reader->context, piece, err));
}

bool contents_read(struct contents from, const struct contents_reader *reader,
                   struct sha256_text *sha256, struct err *err)
{
    struct reading r = {reader, EVP_MD_CTX_new()};
    unsigned char sum[SHA256_DIGEST_LENGTH];
    bool ok = check_not_stopping(reader->is_stopping, err) &&
              check_hashed(r.hash && EVP_DigestInit_ex(r.hash, EVP_sha256(), NULL), err) &&
              (from.bucket ? object_read(from.bucket, from.object, from.fd, 0, from.size,
                                         (struct sink){take, &r}, err)
                           : read_in_pieces(from.fd, 0, from.size, take, &r, err)) &&
              check_hashed(EVP_DigestFinal_ex(r.hash, sum, NULL), err);
    EVP_MD_CTX_free(r.hash);
    for (size_t i = 0; ok && i < sizeof sum; i++)
        snprintf(sha256->text + 2 * i, 3, "%02x", sum[i]);
    return ok;
}
