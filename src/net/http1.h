/* http1.h: HTTP/1.1 as a transport for exchanges: libmicrohttpd, driven from the network loop.
 * Threads: the loop's, except to start and stop it. */
#pragma once
#include "net/transport.h"

struct http1;

MUST_USE struct http1 *http1_start(struct exchanges *exchanges, struct err *err);
void http1_stop(struct http1 *server); /* once the loop has stopped; accepts NULL */

/* Takes `fd`: the client's own socket, or for a client behind TLS one end of a socket pair. */
void http1_serve(struct http1 *server, int fd, const struct address *peer);
