/* call.h: one request to any of our APIs: who makes it, whether they may, and its audit record.
 *
 *     if (!call_allow(call, project_name, "storage.buckets.create", name, err))
 *         return false;
 *     struct txn *t = db_begin_write(call->platform->db);
 *     return call_commit(call, t, create_bucket(t, call->project.number, name, err), err);
 *
 * A call lives in its exchange's arena, and is held with it (net/exchange.h). The functions that
 * take no transaction open their own, so call them with none open. */
#pragma once
#include "base/encoding.h"
#include "net/exchange.h"
#include "platform/access/access.h"
#include "platform/api/platform.h"

struct call {
    const struct platform *platform;
    struct exchange *exchange;
    const struct request_head *head;
    struct arena *arena;
    struct parameters query;

    struct caller caller; /* after call_authenticate */
    bool has_bearer;      /* false for an upload whose URL is its credential */
    /* After call_allow, also when it refuses. The project is zero if there is none. */
    struct project project;
    const char *permission, *resource;
    const char *detail; /* what a change did, where those two do not say it all */
};

/* Answers by itself and returns NULL if the query is malformed. */
struct call *call_new(const struct platform *platform, struct exchange *x);

struct slice call_bearer(const struct exchange *x); /* its token; empty if it has none */

/* Reads the bearer token. Fails with UNAUTHENTICATED, and audits that. */
MUST_USE bool call_authenticate(struct call *call, struct err *err);
/* The same for a token that came in another way. */
MUST_USE bool call_authenticate_with(struct call *call, struct slice token, struct err *err);

/* Looks the caller up again, since a client can hold its body back until after its credential has
 * been revoked. Fails as call_authenticate does. */
MUST_USE bool call_confirm(struct call *call, struct err *err);

/* Whether the caller holds `permission` in the project with that id or number. A site admin's first
 * use of an id creates the project; for others, one that does not exist is refused like one that
 * does. Fails with PERMISSION_DENIED, and audits that. It does what call_confirm does too, and
 * copies `resource`. */
MUST_USE bool call_allow(struct call *call, struct slice project, const char *permission,
                         const char *resource, struct err *err);

/* Names, for the audit log, what a call does outside any project. It checks nothing. */
void call_attempt(struct call *call, const char *permission, const char *resource);

/* Audits a refusal that call_allow could not make. `err` holds the reason. Returns false. */
bool call_refuse(struct call *call, const struct err *err);

/* db_end for a change: the audit record of the last call_allow is committed with it. */
MUST_USE bool call_commit(struct call *call, struct txn *t, bool ok, struct err *err);

/* Text that lasts as long as the call. */
PRINTF_LIKE(2) const char *call_format(struct call *call, const char *format, ...);

/* Whether the password in a proxy URL may open tunnels: any live credential may, but those of an
 * isolated project. Audits a refusal. */
bool call_may_tunnel(const struct platform *platform, struct slice token, struct err *err);
