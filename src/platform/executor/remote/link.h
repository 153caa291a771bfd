/* link.h: a connection between an outpost and the server.
 *
 * It is TLS 1.3 with the gang's key as a pre-shared one, so each side knows the other and neither
 * needs a certificate. A message is two sizes of four bytes each, a JSON object whose "op" says
 * what it is, and then any bytes. outpost/outpost.h lists the messages.
 *
 * Calls block. Each fails once the other side has stalled for LINK_STALL_SECONDS, or `cancel_fd`,
 * which may be -1, is readable. SIGPIPE must be ignored. Threads: one at a time. */
#pragma once
#include "base/json.h"
#include "platform/executor/remote/ticket.h"

#define LINK_PROTOCOL 1
#define LINK_STALL_SECONDS 15.0
#define LINK_PIECE_BYTES (256 * KIB) /* the most that may follow one message */

struct link;

/* Sends the first message too, and releases it. */
MUST_USE struct link *link_dial(const struct ticket *ticket, json_t *opening, int cancel_fd,
                                struct err *err);
MUST_USE struct link *link_connect(const struct ticket *ticket, int cancel_fd, struct err *err);
/* Takes the socket, even if it fails. */
MUST_USE struct link *link_accept(int fd, const struct link_key *site_key, int cancel_fd,
                                  struct err *err);
void link_close(struct link *l); /* accepts NULL */

const char *link_gang(const struct link *l); /* whose key it was made with */
int link_descriptor(const struct link *l);
bool link_has_input(const struct link *l); /* also what the descriptor no longer shows */

json_t *message_new(const char *op, json_t *members); /* takes the object, which may be NULL */
bool message_is(const json_t *message, const char *op);

/* Releases the message. */
MUST_USE bool link_send(struct link *l, json_t *message, struct slice bytes, struct err *err);
/* A new message. Its bytes are good until the next call; `bytes` may be NULL. */
MUST_USE json_t *link_receive(struct link *l, struct slice *bytes, struct err *err);
/* The first, which must be small and prompt: the key of a gang that is long over still works. */
MUST_USE json_t *link_receive_opening(struct link *l, struct err *err);

#define NO_BYTES ((struct slice){"", 0})

/* Carries bytes both ways between the link and a socket that does not block, until both directions
 * have ended, however long they are idle. Closes the socket. */
void link_relay(struct link *l, int socket);

/* A TCP connection that does not block, or -1. */
int socket_dial(const struct host_port *address, int cancel_fd, struct err *err);
void socket_tune(int fd); /* for small messages, and to notice a peer that has vanished */
