/* body.h: a request's body, in pieces or whole, unpacked if it was sent as gzip. */
#pragma once
#include "platform/api/storage/request.h"

struct body_reader {
    bool (*take)(void *context, struct slice piece, struct err *err);
    /* Holds the exchange again, and is not called if the client left. Unless `ok`, `err` says why.
     */
    void (*finish)(void *context, bool ok, struct err *err);
};

/* Both give up the exchange. `reader` must outlast it, and must check at the finish that the caller
 * still may do what they asked: a client can hold a body back for as long as it likes. */
void body_stream(struct storage_request *r, const struct body_reader *reader, void *context);
/* Answers by itself if the body is broken or past the limit, or if route_confirm fails once it has
 * come. `body` lasts until `resume` returns. */
void body_collect(struct storage_request *r, size_t limit_bytes,
                  void (*resume)(struct storage_request *r, struct slice body));

/* The size that the body will have once unpacked, or -1 if that is not known. */
int64_t body_size(const struct storage_request *r);
