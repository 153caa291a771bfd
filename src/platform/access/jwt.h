/* jwt.h: the JSON Web Tokens (RFC 7519) that Google's clients sign with a service account's key,
 * and such keys. The only algorithm is RS256. Failures to read or check are UNAUTHENTICATED. */
#pragma once
#include "base/json.h"

#define JWT_MAX_BYTES (8 * KIB)

struct jwt {
    json_t *header, *claims;
    struct slice signed_part; /* of the text that was read */
    struct buf signature;
};

/* Believe none of it before jwt_verify. Finish it whether or not this succeeds. */
MUST_USE bool jwt_read(struct jwt *jwt, struct slice text, struct err *err);
void jwt_fini(struct jwt *jwt);

/* `public_key` is as jwt_make_key gave it. */
MUST_USE bool jwt_verify(const struct jwt *jwt, struct slice public_key, struct err *err);

enum jwt_purpose {
    JWT_FOR_ACCESS,   /* to call our APIs */
    JWT_FOR_IDENTITY, /* to ask for an ID token, and nothing else */
};

enum jwt_purpose jwt_purpose(const struct jwt *jwt);

/* Checks the times, the subject and that it is meant for us, and gives when it expires. */
MUST_USE bool jwt_check_claims(const struct jwt *jwt, int64_t now_us, int64_t *expire_time_us,
                               struct err *err);

/* A token with these claims and no signature, which therefore opens nothing. */
void jwt_write_unsigned(struct buf *out, const json_t *claims);

/* Appends a new RSA key's halves, as PKCS #8 in PEM and as PKCS #1 in DER. It takes some tenths of
 * a second, so call it outside any transaction. */
MUST_USE bool jwt_make_key(struct buf *private_pem, struct buf *public_key, struct err *err);
