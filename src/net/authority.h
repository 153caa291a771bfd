/* authority.h: the server's own certificate authority, and the certificates that it signs for it.
 *
 * The authority is constrained to googleapis.com, loopback and the server's own names, so trusting
 * it lets nobody pose as any other site. It never changes once opened; threads may share it. */
#pragma once
#include "base/json.h"

struct authority;
struct identity;

/* Keeps its key in `folder`, and makes it on first use. `names` is an array of the host names
 * and addresses, other than loopback, by which clients reach the server; it may be NULL.
 * The folder's ca.pem is a copy of authority_pem, for those who have not opened the authority. */
MUST_USE struct authority *authority_open(const char *folder, const json_t *names, struct err *err);
void authority_close(struct authority *authority); /* accepts NULL */

const char *authority_pem(const struct authority *authority); /* what clients must trust */

/* Whether `host`, as in struct request_head, is one of the `names`. */
bool authority_has_name(const struct authority *authority, const char *host);

/* Both cover *.googleapis.com, localhost and the server's host names. Only those who dialled an
 * address are shown the server's addresses, because BoringSSL, as gRPC's C core uses it, cannot
 * check a constraint on addresses, and so refuses any certificate of ours that has one. */
enum leaf_kind { LEAF_NAMES, LEAF_NAMES_AND_ADDRESSES, LEAF_KINDS };

#define LEAF_DAYS 397L

/* A new key and certificate for the server. They are never stored. */
MUST_USE bool authority_issue(const struct authority *authority, enum leaf_kind kind,
                              struct identity *out, struct err *err);

struct fingerprint {
    char text[72]; /* "sha256:" and 64 hex digits */
};

/* Of the first certificate in `pem`, for a person to compare. */
MUST_USE bool authority_fingerprint(struct slice pem, struct fingerprint *out, struct err *err);
