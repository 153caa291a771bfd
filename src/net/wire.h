/* wire.h: a connected socket on the network loop, with or without TLS.
 *
 * Its owner is called whenever something may have changed, and is not called again for the same
 * change. So it goes on until it is told WIRE_AGAIN, or else calls wire_poke.
 * Threads: the loop's. */
#pragma once
#include <openssl/types.h>

#include "net/loop.h"

enum { WIRE_AGAIN = -1, WIRE_BROKEN = -2 };

#define WIRE_READS_PER_TURN 8 /* then it is somebody else's turn */

struct wire {
    int fd;
    SSL *tls; /* owned; NULL for plain text */
    struct event *event;
    void (*on_change)(void *owner);
    void *owner;
};

struct wire *wire_open(struct loop *loop, int fd); /* takes `fd`, which must not block */
void wire_close(struct wire *w);                   /* accepts NULL */
int wire_release(struct wire *w);                  /* frees it, and hands the socket back */

/* Gives it a new owner, whose first call comes soon. */
void wire_watch(struct wire *w, void (*on_change)(void *owner), void *owner);
void wire_poke(struct wire *w);

/* These return a count, WIRE_AGAIN or WIRE_BROKEN. A read gives 0 at the end. */
ssize_t wire_handshake(struct wire *w); /* 1 when it is done */
ssize_t wire_read(struct wire *w, char *bytes, size_t size);
/* For plain text. `*is_all` says whether what it shows is all that will ever come. */
ssize_t wire_peek(struct wire *w, char *bytes, size_t size, bool *is_all);

/* Sends what it can of `*bytes`, and leaves the rest, which must begin the next write. */
MUST_USE bool wire_write(struct wire *w, struct slice *bytes);
/* The same, for what waits in a buffer. An emptied buffer gives its memory back. */
MUST_USE bool wire_flush(struct wire *w, struct buf *unsent);

void wire_end_writing(struct wire *w);
bool wire_has_delivered(const struct wire *w); /* whether the peer has all that was written */
