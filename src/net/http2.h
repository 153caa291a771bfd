/* http2.h: HTTP/2 as a transport for exchanges, on nghttp2: unary gRPC, and REST for a client that
 * speaks nothing else.
 * Threads: the loop's. */
#pragma once
#include "net/transport.h"
#include "net/wire.h"

/* Takes the wire, on which the client's preface comes next. */
void http2_serve(struct exchanges *exchanges, struct wire *wire, const struct caller *caller);
