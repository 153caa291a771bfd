/* response.h: reads an HTTP/1 response from a server that is not trusted. Parsing only.
 * After RFC 9112: the body has a length, or comes in chunks, or ends with the connection. */
#pragma once
#include "base/buf.h"

#define RESPONSE_MAX_HEAD_BYTES (32 * KIB) /* of all its headers and trailers */

enum response_part {
    RESPONSE_STATUS,
    RESPONSE_HEADERS,
    RESPONSE_SIZED_BODY,
    RESPONSE_OPEN_BODY,
    RESPONSE_CHUNK_SIZE,
    RESPONSE_CHUNK,
    RESPONSE_CHUNK_END,
    RESPONSE_TRAILERS,
    RESPONSE_WHOLE,
};

struct response {
    enum response_part part; /* the one that comes next */
    unsigned status;
    char content_type[128]; /* "" if it has none, or a longer one */
    struct buf body;
    bool keeps_alive; /* the connection can take another request */

    struct buf line; /* one that has come in part */
    size_t head_bytes, missing_bytes;
    bool has_length, is_chunked;
};

struct response response_start(size_t max_body_bytes);
void response_fini(struct response *r);

/* Takes the bytes in pieces of any size. Fails with INTERNAL. */
MUST_USE bool response_read(struct response *r, struct slice piece, struct err *err);
/* Tells it that the connection has ended. Returns whether the answer is whole. */
bool response_end(struct response *r);
