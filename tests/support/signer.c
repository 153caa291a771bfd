#include "support/signer.h"

#include <openssl/pem.h>

#include "base/encoding.h"

static void add_part(struct buf *out, json_t *object)
{
    char *text = json_dumps(object, JSON_COMPACT);
    if (!text)
        abort();
    base64url_encode(out, slice_of(text));
    free(text);
    json_decref(object);
}

struct buf signer_sign(const char *private_pem, json_t *header, json_t *claims)
{
    struct buf out = BUF_WITH_LIMIT(MIB);
    add_part(&out, header);
    buf_add_char(&out, '.');
    add_part(&out, claims);

    BIO *pem = BIO_new_mem_buf(private_pem, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char signature[512];
    size_t size = sizeof signature;
    if (EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &size, (unsigned char *)out.data, out.size) != 1)
        abort();
    buf_add_char(&out, '.');
    base64url_encode(&out, (struct slice){(char *)signature, size});
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(pem);
    return out;
}
