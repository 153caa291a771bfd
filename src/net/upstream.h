/* upstream.h: requests to one HTTP server on a Unix socket, over connections that are kept alive.
 * Threads: the loop's. */
#pragma once
#include "net/loop.h"
#include "net/response.h"

struct upstream {
    struct loop *loop;
    const char *path; /* of any length; a link at its end is not followed */
    LIST_HEAD(, upstream_link) idle;
};

void upstream_close_idle(struct upstream *upstream);

enum trip_outcome {
    TRIP_ANSWERED,
    TRIP_UNSENT,  /* the server has certainly not seen it */
    TRIP_LOST,    /* the connection ended before the answer did */
    TRIP_LATE,    /* the time ran out */
    TRIP_GARBLED, /* the answer is not HTTP, or is too large */
};

struct trip_plan {
    const char *route;
    const char *content_type; /* NULL for a GET */
    struct slice body;        /* borrowed until `done` or trip_release_body */
    unsigned timeout_ms;
    size_t max_answer_bytes;
    void (*done)(void *owner); /* on a later turn of the loop; it may finish the trip */
    void *owner;
};

/* One request and its answer. It must not move. */
struct trip {
    enum trip_outcome outcome;
    struct response answer;
    struct err *problem; /* unless it was answered */

    struct upstream *upstream;
    struct upstream_link *link;
    struct trip_plan plan;
    struct buf head;
    size_t sent_bytes;
    bool may_repeat, is_repeat; /* on a new connection, because an old one ended unanswered */
};

void trip_start(struct trip *trip, struct upstream *upstream, const struct trip_plan *plan);
/* Breaks it off if it is under way, and then `done` is not called. Accepts a zeroed one. */
void trip_fini(struct trip *trip);

/* Takes the body back. Returns false if some of it has yet to be sent: then finish the trip. */
MUST_USE bool trip_release_body(struct trip *trip);
