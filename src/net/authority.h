/* authority.h: the server's own certificate authority, and the certificate that it signs for it.
 *
 * The authority is constrained to googleapis.com, loopback and the server's own names, so trusting
 * it lets nobody pose as any other site. It never changes once opened; threads may share it. */
#pragma once
#include "base/json.h"

struct authority;

/* Keeps its keys in `folder`, and makes them on first use. `names` is an array of the host names
 * and addresses, other than loopback, by which clients reach the server; it may be NULL. */
MUST_USE struct authority *authority_open(const char *folder, const json_t *names, struct err *err);
void authority_close(struct authority *authority); /* accepts NULL */

const char *authority_pem(const struct authority *authority); /* what clients must trust */

struct fingerprint {
    char text[72]; /* "sha256:" and 64 hex digits */
};

/* Of the first certificate in `pem`, for a person to compare. */
MUST_USE bool authority_fingerprint(struct slice pem, struct fingerprint *out, struct err *err);
