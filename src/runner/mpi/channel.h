/* channel.h: a connection between two replicas, on which only their gang can speak.
 *
 * Each end first sends CHANNEL_GREETING and 16 random bytes. Both derive a key from those, the
 * gang's key and the place of the replica that was dialled. A message is then a kind, a size of
 * four bytes, the body, and a SipHash of eight bytes over its direction, its number and all that.
 * So none can be forged, replayed, reflected or passed to another replica. None is secret.
 *
 * Calls block, until a deadline on the monotonic clock. A peer whose host has gone silent is given
 * up after a minute, whatever the deadline. */
#pragma once
#include "base/buf.h"
#include "runner/mpi/gang.h"

#define CHANNEL_GREETING "trainyard-gang 1\n"
#define CHANNEL_MAX_BYTES (120 * KIB) /* of a body; the kernel takes arguments of 128 */
#define CHANNEL_SECONDS 20.0          /* for what a live peer answers at once */

enum message_kind {
    MESSAGE_SESSION = 'S', /* asks for the replica, and is answered in kind */
    MESSAGE_RUN = 'R',     /* a command for sh; closing the channel kills it */
    MESSAGE_STATUS = 'X',  /* one byte: how the command, or the session, has ended */
};

struct channel {
    int fd;
    bool has_dialled;
    struct siphash_key key;
    uint8_t sent, received;
};

/* Returns a descriptor that does not block, or -1. */
int channel_listen(const struct mpi_gang *gang, struct err *err);

/* Close the channel whether or not these succeed. The second takes the descriptor. */
MUST_USE bool channel_dial(struct channel *c, const struct mpi_gang *gang, size_t host,
                           double deadline, struct err *err);
MUST_USE bool channel_answer(struct channel *c, const struct mpi_gang *gang, int fd,
                             double deadline, struct err *err);
void channel_close(struct channel *c);

MUST_USE bool channel_send(struct channel *c, enum message_kind kind, struct slice body,
                           struct err *err);
/* The body is in `arena`, and ends in a NUL. Fails with UNAUTHENTICATED if the message is not the
 * gang's, and with UNAVAILABLE if the peer has gone. */
MUST_USE bool channel_receive(struct channel *c, struct arena *arena, double deadline,
                              enum message_kind *kind, struct slice *body, struct err *err);

MUST_USE bool channel_send_status(struct channel *c, int status, struct err *err);
MUST_USE bool channel_receive_status(struct channel *c, int *status,
                                     struct err *err); /* whenever */
