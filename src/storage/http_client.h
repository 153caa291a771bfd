/* http_client.h: HTTP requests through libcurl, which is loaded on first use.
 * A redirect is never followed, so the token goes only to the URLs that the caller names.
 * Threads: one at a time for a client, which keeps its connections open. */
#pragma once
#include <stdatomic.h>

#include "base/json.h"

struct http_client;

/* Copied. With all of it NULL, the usual proxy and CA variables apply. */
struct http_client_settings {
    const char *token;          /* sent as a bearer token */
    const char *authority_pem;  /* trusted beside the system's */
    bool trusts_only_authority; /* and, if there is one, not the system's */
    const char *identity_pem;   /* a client's certificate and its key */
    double connect_seconds;     /* 0 means 15 */
    bool direct;                /* use no proxy, whatever the variables say */
    bool is_foreign;         /* the server is not Trainyard's, and other threads have clients too */
    bool unverified;         /* accept any certificate: only to fetch one for a person to check */
    const char *socket_path; /* a Unix socket to connect to, whatever host a URL names */
    double silence_seconds;  /* how long a request may go without a byte moving; 0 means 60 */
    double most_seconds;     /* that a request may take in all; 0 means no limit */
    const char *connect_to;  /* HOST:PORT to connect to, whatever a URL names */
    const char *tunnel, *tunnel_authorization; /* HOST:PORT of a proxy to ask for that by CONNECT */
};

MUST_USE struct http_client *http_client_new(const struct http_client_settings *settings,
                                             struct err *err);
void http_client_free(struct http_client *client); /* accepts NULL */

/* Sends `body`, which may be NULL, and returns the answer as a new object. An answer in Google's
 * error shape fails with its status and message, and no answer with UNAVAILABLE. A GET is retried
 * briefly. A signal (base/stop.h) does not cut it short. */
MUST_USE json_t *http_client_json(struct http_client *client, const char *method, const char *url,
                                  const json_t *body, struct err *err);

/* Its slices last until the client's next request. */
struct http_answer {
    unsigned status; /* 0 if none came */
    struct slice headers, body;
    bool may_pass;   /* the failure is of a kind that passes, such as a cut connection or a 503 */
    bool was_resent; /* by libcurl, as a kept connection died; the first may have arrived too */
};

struct http_request {
    const char *method, *url;
    const char *headers[12]; /* whole lines, up to the first NULL */
    bool once;               /* it must not arrive twice, so it gets a connection of its own */
    bool stoppable;          /* a signal (base/stop.h) ends it, with CANCELLED */
    double silence_seconds;  /* if not 0, in place of the client's */
    const atomic_bool
        *is_abandoned; /* once set, it ends the request, with CANCELLED; may be NULL */

    /* The body is `body`, or else `supplied_bytes` from `supply`, which may be asked twice. */
    struct slice body;
    uint64_t supplied_bytes;
    bool (*supply)(void *context, uint64_t offset, char *room, size_t size, struct err *err);
    /* If it is set, a successful answer's body goes here as it arrives, and is not kept. */
    bool (*receive)(void *context, const struct http_answer *answer, struct slice bytes,
                    struct err *err);
    void *context;
};

void http_request_add_header(struct http_request *request, const char *line); /* unless empty */

/* Makes one try. Succeeds for a status of 2xx, or the 308 of an upload that is not complete. */
MUST_USE bool http_client_send(struct http_client *client, const struct http_request *request,
                               struct http_answer *answer, struct err *err);

struct slice http_answer_header(const struct http_answer *answer, const char *name); /* or empty */
/* The body as a new object. An empty body is an empty object. */
MUST_USE json_t *http_answer_json(const struct http_answer *answer, const char *url,
                                  struct err *err);
