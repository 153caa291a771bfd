/* sigv4.h: AWS's Signature Version 4, as S3 takes it in the Authorization header. */
#pragma once
#include "base/buf.h"

#define SIGV4_MAX_LINES 12
#define SIGV4_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

struct sigv4_request {
    const char *method;
    const char *path;           /* escaped once, as it is sent */
    const char *query;          /* the same, in any order, with an "=" in each parameter */
    const char *const *headers; /* the lines to sign, Host among them, up to the first NULL */
    const char *payload_hash;
    const char *time; /* as in 20130524T000000Z */
    const char *region, *key_id, *secret;
};

/* Appends the header's value. */
void sigv4_sign(const struct sigv4_request *request, struct buf *out);

struct sigv4_hash {
    char text[65];
};

struct sigv4_hash sigv4_hash(struct slice bytes); /* SHA-256, in hex */
