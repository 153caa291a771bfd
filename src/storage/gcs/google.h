/* google.h: where Google's own Cloud Storage is, and who we are there: application default
 * credentials, turned into access tokens as they are needed. Threads: any. */
#pragma once
#include "storage/store.h"

struct google;

struct google *google_new(char *const *variables); /* which are borrowed */
void google_free(struct google *g);

/* Reads the credentials once. Fills in the store's URL and project, and the route of its client. */
MUST_USE bool google_prepare(struct google *g, struct store *s, struct http_client_settings *route,
                             struct err *err);

/* Headers for a request. Either may be empty. */
struct google_pass {
    char authorization[4 * KIB], billing[128];
};

/* A new token is asked for with the store's client. */
MUST_USE bool google_get_pass(struct google *g, const struct store *s, struct google_pass *pass,
                              struct err *err);
void google_forget_pass(struct google *g, const struct google_pass *refused);
