/* The JWT reader. An input is tried as a token, which no key of ours has signed, and as the claims
 * of one, so that mutation reaches past the base64. */
#include <assert.h>

#include "base/encoding.h"
#include "base/timestamp.h"
#include "platform/access/jwt.h"

#define NOW_US (INT64_C(1800000000) * SECOND_US)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A PKCS #1 public key, with an odd 512-bit modulus. */
static struct slice some_key(void)
{
    static const char der[] = "\x30\x48\x02\x41\x00\xc1"
                              "a modulus that nobody has factored, since nobody has cared to.!"
                              "\x02\x03\x01\x00\x01";
    return (struct slice){der, sizeof der - 1};
}

static void try_token(struct slice text, bool verifies)
{
    struct jwt jwt;
    struct err err;
    int64_t expire_time_us;
    if (jwt_read(&jwt, text, &err)) {
        assert(slice_starts_with(text, jwt.signed_part));
        assert(!verifies || !jwt_verify(&jwt, some_key(), &err));
        if (jwt_check_claims(&jwt, NOW_US, &expire_time_us, &err))
            assert(expire_time_us >= NOW_US && expire_time_us <= NOW_US + 4200 * SECOND_US);
    } else {
        assert(err.code == ERR_UNAUTHENTICATED);
    }
    jwt_fini(&jwt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    try_token(input, true);

    struct buf wrapped = BUF_WITH_LIMIT(MIB);
    base64url_encode(&wrapped, SLICE("{\"alg\":\"RS256\",\"kid\":\"k\"}"));
    buf_add_char(&wrapped, '.');
    base64url_encode(&wrapped, input);
    buf_add(&wrapped, SLICE(".AAAA"));
    try_token(buf_slice(&wrapped), false);
    buf_fini(&wrapped);
    return 0;
}
