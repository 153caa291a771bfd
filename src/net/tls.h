/* tls.h: the gateway's side of TLS: which certificate it shows, and which protocol it picks.
 * Threads: after tls_open, the loop's. */
#pragma once
#include <openssl/types.h>

#include "net/gateway.h"

struct tls;

/* Reads the site's own certificate, if there is one. Borrows the authority. */
MUST_USE struct tls *tls_open(const struct gateway_settings *settings, struct err *err);
void tls_close(struct tls *tls); /* accepts NULL */

/* A session on `fd`, before its handshake, or NULL. Only a client that `is_direct`, and not inside
 * a CONNECT, may be shown the site's certificate. */
MUST_USE SSL *tls_accept(struct tls *tls, int fd, bool is_direct);
bool tls_chose_http2(const SSL *session);
