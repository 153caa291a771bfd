/* remote.h: the server that a command talks to, and the user's credential for it.
 *
 * It is the first of: the home that --home names; TRAINYARD_URL with TRAINYARD_TOKEN; the home that
 * TRAINYARD_HOME names; the last `trainyard login`; the default home. */
#pragma once
#include "base/arena.h"
#include "base/file.h"
#include "cli/flags.h"
#include "storage/http_client.h"

struct remote_options {
    const char *home, *project;
    bool json;
};

/* --home, --project and --json, for a `struct remote_options`. */
extern const struct flag remote_flags[];

struct remote {
    const char *url, *token, *authority_pem;
    const char *project;        /* from --project, GOOGLE_CLOUD_PROJECT, or the server's default */
    struct http_client *client; /* sends the token, and uses no proxy */
    struct arena arena;
};

/* Close it whether or not this succeeds. */
MUST_USE bool remote_open(struct remote *r, const struct remote_options *options, struct err *err);
void remote_close(struct remote *r);

/* http_client_json, at a path on the server. `body` may be NULL, and is released. */
MUST_USE PRINTF_LIKE(5) json_t *remote_ask(struct remote *r, const char *method, json_t *body,
                                           struct err *err, const char *path_format, ...);

/* `text` escaped for a path or a query. It lasts as long as `r`. */
const char *remote_escape(struct remote *r, const char *text);
