#include "platform/porter/errand.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "platform/executor/wanted.h"

#define PATIENCE_SECONDS 86400.0
#define HURRIED_PATIENCE_SECONDS 300.0
#define CALL_PATIENCE_SECONDS 15.0
#define LEAST_PAUSE_SECONDS 1.0
#define MOST_PAUSE_SECONDS 30.0

bool errand_connect(const struct errand *e, struct store *store, struct err *err)
{
    const struct http_client_settings settings = {.token = e->server.token, .direct = true};
    *store = STORE(http_client_new(&settings, err), e->server.url, e->server.project);
    store->patience_seconds = CALL_PATIENCE_SECONDS;
    return store->client;
}

bool errand_covers(const struct errand *e, const char *uri)
{
    return strset_find(&e->buckets, wanted_bucket(uri)) != STRSET_NONE;
}

struct path errand_path(const struct errand *e, const char *uri)
{
    return path_join(e->plan.folder, uri + strlen(URI_SCHEME));
}

void errand_say(enum porter_word word, const char *format, ...)
{
    char packet[PORTER_PACKET_BYTES] = {(char)word};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(packet + 1, sizeof packet - 1, format, arguments);
    va_end(arguments);
    send(RUNNER_FD, packet, 1 + strlen(packet + 1), MSG_NOSIGNAL);
}

bool errand_may_retry(const struct errand *e, const struct err *err, double *since)
{
    double now = clock_seconds(), hurried_at = e->hurried_at;
    if (err->code != ERR_UNAVAILABLE && err->code != ERR_DEADLINE_EXCEEDED)
        return false;
    if (*since == 0) {
        *since = now;
        errand_say(PORTER_WARNING, "Waiting for the buckets: %s", err->message);
    }
    /* Its credentials go when the node has given the replica up. */
    if (now > *since + PATIENCE_SECONDS || !file_exists(e->plan.credentials) ||
        (hurried_at > 0 && now > MAX(*since, hurried_at) + HURRIED_PATIENCE_SECONDS))
        return false;
    double pause = CLAMP((now - *since) / 8, LEAST_PAUSE_SECONDS, MOST_PAUSE_SECONDS);
    poll(NULL, 0, (int)(pause * 1000));
    return true;
}
