/* http_failure.h: what an answer other than success means, as a `struct err`. */
#pragma once
#include "storage/http_client.h"

struct origin {
    char text[300];
};

/* A URL's scheme, host and port. Messages show no more, since the rest can be a secret. */
struct origin http_origin(const char *url);

/* Reads the error shapes of Google's APIs, of its storage and of OAuth, and makes do with the
 * status for any other. Sets `answer->may_pass`. `secret`, unless empty, is left out. */
void http_failure_explain(struct http_answer *answer, const char *url, struct slice secret,
                          struct err *err);
