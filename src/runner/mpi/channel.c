#include "runner/mpi/channel.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/entropy.h"
#include "runner/mpi/process.h"

#define NONCE_BYTES 16
#define SILENCE_SECONDS 60
#define PROBE_SECONDS 10

struct hello {
    char greeting[sizeof CHANNEL_GREETING - 1], nonce[NONCE_BYTES];
};

/* The first two members are signed, but not sent. */
struct header {
    uint8_t is_from_dialler, number, kind, size[4];
};

#define UNSENT_BYTES offsetof(struct header, kind)

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static bool await(int fd, short event, double deadline, struct err *err)
{
    for (struct pollfd source = {fd, event}; poll(&source, 1, mpi_ms_until(deadline)) <= 0;)
        if (clock_seconds() >= deadline)
            return err_set(err, ERR_DEADLINE_EXCEEDED, "it does not answer");
    return true;
}

static bool transfer(int fd, short direction, void *bytes, size_t size, double deadline,
                     struct err *err)
{
    for (char *at = bytes, *end = at + size; at < end;) {
        if (!await(fd, direction, deadline, err))
            return false;
        size_t left = (size_t)(end - at);
        ssize_t done = direction == POLLIN ? recv(fd, at, left, MSG_DONTWAIT)
                                           : send(fd, at, left, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (done == 0 || (done < 0 && errno != EAGAIN && errno != EINTR))
            return err_set(err, ERR_UNAVAILABLE, "%s", done ? strerror(errno) : "it has hung up");
        at += MAX(done, 0);
    }
    return true;
}

static bool greet(struct channel *c, const struct mpi_gang *gang, size_t dialled, double deadline,
                  struct err *err)
{
    set_option(c->fd, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(c->fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    set_option(c->fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    set_option(c->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000);
    set_option(c->fd, IPPROTO_TCP, TCP_NODELAY, true);

    struct {
        struct hello hellos[2];
        uint8_t dialled[2];
    } transcript = {.dialled = {(uint8_t)dialled, (uint8_t)(dialled >> 8)}};
    struct hello *ours = &transcript.hellos[c->has_dialled],
                 *theirs = &transcript.hellos[!c->has_dialled];
    memcpy(ours->greeting, CHANNEL_GREETING, sizeof ours->greeting);
    entropy_fill(ours->nonce, sizeof ours->nonce);
    if (!transfer(c->fd, POLLOUT, ours, sizeof *ours, deadline, err) ||
        !transfer(c->fd, POLLIN, theirs, sizeof *theirs, deadline, err))
        return false;
    c->key = siphash_derive(gang->key, (struct slice){(char *)&transcript, sizeof transcript});
    return memcmp(theirs->greeting, ours->greeting, sizeof ours->greeting) == 0 ||
           err_set(err, ERR_UNAUTHENTICATED, "it is some other program");
}

int channel_listen(const struct mpi_gang *gang, struct err *err)
{
    const struct tcp_address *own = &gang->hosts[gang->self].address;
    int fd = socket(own->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
        if (bind(fd, &own->any, own->size) == 0 && listen(fd, SOMAXCONN) == 0)
            return fd;
    }
    err_format_errno(err, "cannot listen for mpirun on port %u", ntohs(own->four.sin_port));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool channel_dial(struct channel *c, const struct mpi_gang *gang, size_t host, double deadline,
                  struct err *err)
{
    const struct tcp_address *to = &gang->hosts[host].address;
    *c = (struct channel){socket(to->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          .has_dialled = true};
    if (c->fd < 0 || (connect(c->fd, &to->any, to->size) != 0 && errno != EINPROGRESS))
        return err_set(err, ERR_UNAVAILABLE, "%s", strerror(errno));
    return greet(c, gang, host, deadline, err);
}

bool channel_answer(struct channel *c, const struct mpi_gang *gang, int fd, double deadline,
                    struct err *err)
{
    *c = (struct channel){fd};
    return greet(c, gang, gang->self, deadline, err);
}

void channel_close(struct channel *c)
{
    if (c->fd >= 0)
        close(c->fd);
    c->fd = -1;
}

/* Room for the header, a body of that size and the tag. */
static char *new_frame(struct arena *arena, const struct header *header, size_t size)
{
    return memcpy(arena_alloc(arena, sizeof *header + size + sizeof(uint64_t)), header,
                  sizeof *header);
}

static uint64_t tag_of(const struct channel *c, const char *frame, size_t size)
{
    return htole64(siphash(c->key, (struct slice){frame, sizeof(struct header) + size}));
}

bool channel_send(struct channel *c, enum message_kind kind, struct slice body, struct err *err)
{
    if (body.size > CHANNEL_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "the command is longer than %zu KiB",
                       CHANNEL_MAX_BYTES / KIB);
    struct arena arena = {0};
    struct header header = {c->has_dialled, c->sent++, (uint8_t)kind};
    memcpy(header.size, &(uint32_t){htole32((uint32_t)body.size)}, sizeof header.size);
    char *frame = new_frame(&arena, &header, body.size);
    memcpy(frame + sizeof header, body.data, body.size);
    uint64_t tag = tag_of(c, frame, body.size);
    memcpy(frame + sizeof header + body.size, &tag, sizeof tag);
    bool ok = transfer(c->fd, POLLOUT, frame + UNSENT_BYTES,
                       sizeof header - UNSENT_BYTES + body.size + sizeof tag,
                       clock_seconds() + CHANNEL_SECONDS, err);
    arena_fini(&arena);
    return ok;
}

static bool refuse(struct err *err)
{
    return err_set(err, ERR_UNAUTHENTICATED, "it does not have this job's key");
}

bool channel_receive(struct channel *c, struct arena *arena, double deadline,
                     enum message_kind *kind, struct slice *body, struct err *err)
{
    struct header header = {!c->has_dialled, c->received++};
    if (!transfer(c->fd, POLLIN, (char *)&header + UNSENT_BYTES, sizeof header - UNSENT_BYTES,
                  deadline, err))
        return false;
    uint32_t size;
    uint64_t tag;
    memcpy(&size, header.size, sizeof size);
    if ((size = le32toh(size)) > CHANNEL_MAX_BYTES)
        return refuse(err);
    char *frame = new_frame(arena, &header, size);
    if (!transfer(c->fd, POLLIN, frame + sizeof header, size, deadline, err) ||
        !transfer(c->fd, POLLIN, &tag, sizeof tag, deadline, err))
        return false;
    *kind = (enum message_kind)header.kind;
    *body = (struct slice){frame + sizeof header, size};
    return tag == tag_of(c, frame, size) || refuse(err);
}

bool channel_send_status(struct channel *c, int status, struct err *err)
{
    return channel_send(c, MESSAGE_STATUS, (struct slice){&(char){(char)status}, 1}, err);
}

bool channel_receive_status(struct channel *c, int *status, struct err *err)
{
    struct arena arena = {0};
    enum message_kind kind;
    struct slice body;
    bool ok = channel_receive(c, &arena, INFINITY, &kind, &body, err) &&
              ((kind == MESSAGE_STATUS && body.size == 1) ||
               err_set(err, ERR_DATA_LOSS, "it spoke out of turn"));
    if (ok)
        *status = (unsigned char)body.data[0];
    arena_fini(&arena);
    return ok;
}
