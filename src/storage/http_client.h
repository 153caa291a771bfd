/* http_client.h: HTTP requests through libcurl, which is loaded on first use.
 * Threads: one at a time for a client, which keeps its connections open. */
#pragma once
#include "base/json.h"

struct http_client;

/* Copied. With all of it NULL, the usual proxy and CA variables apply. */
struct http_client_settings {
    const char *token;         /* sent as a bearer token */
    const char *authority_pem; /* trusted beside the system's */
    bool direct;               /* use no proxy, whatever the variables say */
    bool unverified;           /* accept any certificate: only to fetch one for a person to check */
};

MUST_USE struct http_client *http_client_new(const struct http_client_settings *settings,
                                             struct err *err);
void http_client_free(struct http_client *client); /* accepts NULL */

/* Sends `body`, which may be NULL, and returns the answer as a new object. An answer in Google's
 * error shape fails with its status and message, and no answer with UNAVAILABLE. A GET is retried
 * briefly. A signal (base/stop.h) does not cut it short. */
MUST_USE json_t *http_client_json(struct http_client *client, const char *method, const char *url,
                                  const json_t *body, struct err *err);
