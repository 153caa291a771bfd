/* credentials.h: finding AWS credentials, in the order that AWS's own tools look for them. The
 * metadata services of EC2 and ECS are never asked. */
#pragma once
#include "storage/store.h"

struct aws_credentials {
    char key_id[256], secret[256], token[8 * KIB]; /* all empty for requests that go unsigned */
    int64_t expiry_us;                             /* 0 if they state none */
};

struct aws_credential_source {
    char *const *variables;
    const json_t *profile;
    const char *sts_url;
};

/* STS is asked with the store's client. */
MUST_USE bool aws_credentials_find(const struct aws_credential_source *source,
                                   const struct store *s, struct aws_credentials *out,
                                   struct err *err);
