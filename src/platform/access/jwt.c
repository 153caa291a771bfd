#include "platform/access/jwt.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "base/encoding.h"
#include "base/timestamp.h"

#define KEY_BITS ((size_t)2048)
#define CLOCK_SKEW_S 300    /* by which a client's clock may be ahead */
#define MAX_LIFETIME_S 3600 /* as Google allows */

static json_t *read_object(struct slice part)
{
    struct buf text = BUF_WITH_LIMIT(JWT_MAX_BYTES);
    json_t *object = NULL;
    if (base64_decode(&text, part))
        object = json_loadb(buf_slice(&text).data, text.size, JSON_REJECT_DUPLICATES, NULL);
    buf_fini(&text);
    return object;
}

bool jwt_read(struct jwt *jwt, struct slice text, struct err *err)
{
    *jwt = (struct jwt){.signature = BUF_WITH_LIMIT(JWT_MAX_BYTES)};
    if (text.size > JWT_MAX_BYTES)
        return err_set(err, ERR_UNAUTHENTICATED, "the JWT is longer than %zu bytes", JWT_MAX_BYTES);
    struct slice rest = text;
    struct slice header = slice_take_until(&rest, '.'), claims = slice_take_until(&rest, '.');
    jwt->header = read_object(header);
    jwt->claims = read_object(claims);
    if (!json_is_object(jwt->header) || !json_is_object(jwt->claims) ||
        !base64_decode(&jwt->signature, rest))
        return err_set(err, ERR_UNAUTHENTICATED, "the JWT is malformed");
    jwt->signed_part = slice_between(text.data, claims.data + claims.size);

    if (strcmp(json_get_string(jwt->header, "alg"), "RS256") != 0)
        return err_set(err, ERR_UNAUTHENTICATED, "the JWT must be signed with RS256");
    if (json_object_get(jwt->header, "crit"))
        return err_set(err, ERR_UNAUTHENTICATED, "the JWT needs an extension (\"crit\")");
    return *json_get_string(jwt->header, "kid") ||
           err_set(err, ERR_UNAUTHENTICATED, "the JWT does not name its key (\"kid\")");
}

void jwt_fini(struct jwt *jwt)
{
    json_decref(jwt->header);
    json_decref(jwt->claims);
    buf_fini(&jwt->signature);
}

bool jwt_verify(const struct jwt *jwt, struct slice public_key, struct err *err)
{
    const unsigned char *der = (const unsigned char *)public_key.data;
    EVP_PKEY *key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &der, (long)public_key.size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    struct slice signature = buf_slice(&jwt->signature), text = jwt->signed_part;
    bool valid = key && context &&
                 EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                 EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.size,
                                  (const unsigned char *)text.data, text.size) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return valid || err_set(err, ERR_UNAUTHENTICATED, "the JWT's signature is wrong");
}

enum jwt_purpose jwt_purpose(const struct jwt *jwt)
{
    return json_object_get(jwt->claims, "target_audience") ? JWT_FOR_IDENTITY : JWT_FOR_ACCESS;
}

static bool check_times(const json_t *claims, double now_s, struct err *err)
{
    if (!json_is_number(json_object_get(claims, "iat")) ||
        !json_is_number(json_object_get(claims, "exp")))
        return err_set(err, ERR_UNAUTHENTICATED, "the JWT needs \"iat\" and \"exp\", as numbers");
    double issued_s = json_get_number(claims, "iat"), expires_s = json_get_number(claims, "exp");
    if (expires_s <= now_s)
        return err_set(err, ERR_UNAUTHENTICATED,
                       "the JWT has expired; is the client's clock slow?");
    if (issued_s > now_s + CLOCK_SKEW_S || json_get_number(claims, "nbf") > now_s + CLOCK_SKEW_S)
        return err_set(err, ERR_UNAUTHENTICATED,
                       "the JWT is not valid yet; is the client's clock fast?");
    return expires_s - issued_s <= MAX_LIFETIME_S + CLOCK_SKEW_S ||
           err_set(err, ERR_UNAUTHENTICATED, "the JWT may last an hour at most");
}

/* Such as https://aiplatform.googleapis.com/, which a generated client names. */
static bool is_google_api(struct slice url)
{
    if (!slice_take_prefix(&url, SLICE("https://")))
        return false;
    struct slice host = slice_take_until(&url, '/');
    slice_take_suffix(&host, SLICE(":443"));
    return slice_ends_with(host, SLICE(".googleapis.com"));
}

static bool has_google_scope(const json_t *claims)
{
    for (struct slice scopes = json_slice(json_object_get(claims, "scope")); scopes.size;)
        if (slice_starts_with(slice_take_until(&scopes, ' '),
                              SLICE("https://www.googleapis.com/auth/")))
            return true;
    return false;
}

/* A client names as its token endpoint either Google's or the one in its key file, which is any of
 * this server's addresses. */
static bool is_meant_for_us(const struct jwt *jwt)
{
    const json_t *audience = json_object_get(jwt->claims, "aud");
    bool for_token_endpoint = slice_ends_with(json_slice(audience), SLICE("/token"));
    if (jwt_purpose(jwt) == JWT_FOR_IDENTITY)
        return for_token_endpoint;
    if (for_token_endpoint || !audience || json_is_null(audience))
        return has_google_scope(jwt->claims);
    return is_google_api(json_slice(audience));
}

bool jwt_check_claims(const struct jwt *jwt, int64_t now_us, int64_t *expire_time_us,
                      struct err *err)
{
    if (!check_times(jwt->claims, (double)now_us / SECOND_US, err))
        return false;
    const json_t *subject = json_object_get(jwt->claims, "sub");
    if (subject && !json_equal(subject, json_object_get(jwt->claims, "iss")))
        return err_set(err, ERR_UNAUTHENTICATED,
                       "the JWT's \"sub\" is not its \"iss\": a key cannot act for someone else");
    if (!is_meant_for_us(jwt))
        return err_set(err, ERR_UNAUTHENTICATED,
                       "the JWT needs an \"aud\" or a \"scope\" under googleapis.com, such as the "
                       "scope https://www.googleapis.com/auth/cloud-platform");
    *expire_time_us = (int64_t)(json_get_number(jwt->claims, "exp") * SECOND_US);
    return true;
}

void jwt_write_unsigned(struct buf *out, const json_t *claims)
{
    char *text = json_dumps(claims, JSON_COMPACT);
    base64url_encode(out, SLICE("{\"alg\":\"none\",\"typ\":\"JWT\"}"));
    buf_add_char(out, '.');
    base64url_encode(out, slice_of(text ? text : "{}"));
    buf_add_char(out, '.');
    free(text);
}

bool jwt_make_key(struct buf *private_pem, struct buf *public_key, struct err *err)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", KEY_BITS);
    BIO *memory = BIO_new(BIO_s_secmem());
    unsigned char *der = NULL;
    int der_size = key ? i2d_PublicKey(key, &der) : 0;
    bool ok =
        der_size > 0 && memory && PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL);
    if (ok) {
        char *pem;
        long pem_size = BIO_get_mem_data(memory, &pem);
        buf_add(private_pem, (struct slice){pem, (size_t)pem_size});
        buf_add(public_key, (struct slice){(const char *)der, (size_t)der_size});
    }
    OPENSSL_free(der);
    BIO_free(memory);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return (ok || err_set(err, ERR_INTERNAL, "OpenSSL cannot make an RSA key")) &&
           buf_check(private_pem, "the key", err) && buf_check(public_key, "the key", err);
}
