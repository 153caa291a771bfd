/* outflow.h: an object's bytes as the body of an answer.
 *
 * Those in a backing are fetched a window at a time, so that no worker waits for the client and a
 * large object needs little room. */
#pragma once
#include "net/exchange.h"
#include "platform/api/storage/ranges.h"
#include "platform/bucket/objects.h"

struct outflow;

/* Takes `fd`, as object_get gave it, whatever the result. It fetches the first window, so that a
 * backing that is away gives an error and not a cut connection. The bucket must last as long
 * as the exchange, as the outflow does; the object is copied. With no bucket, `fd` is
 * a file of the server's own. */
MUST_USE struct outflow *outflow_open(struct exchange *x, const struct bucket *bucket,
                                      const struct object *object, int fd, struct byte_range range,
                                      struct err *err);

/* Gives up the exchange. */
void outflow_respond(struct outflow *outflow, unsigned status, const char *content_type);
