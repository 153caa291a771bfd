#include "net/wire.h"

#include <errno.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/mem.h"

static void on_event(int fd, short what, void *owner)
{
    struct wire *w = owner;
    if (w->on_change)
        w->on_change(w->owner);
}

struct wire *wire_open(struct loop *loop, int fd)
{
    struct wire *w = NEW(struct wire);
    w->fd = fd;
    w->event = loop_event(loop, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_event, w);
    event_add(w->event, NULL);
    return w;
}

int wire_release(struct wire *w)
{
    int fd = w->fd;
    event_free(w->event);
    SSL_free(w->tls);
    free(w);
    return fd;
}

void wire_close(struct wire *w)
{
    if (w)
        close(wire_release(w));
}

void wire_poke(struct wire *w)
{
    event_active(w->event, EV_READ, 0);
}

void wire_watch(struct wire *w, void (*on_change)(void *owner), void *owner)
{
    w->on_change = on_change;
    w->owner = owner;
    wire_poke(w);
}

static ssize_t plain_outcome(ssize_t result)
{
    return result >= 0 ? result : errno == EAGAIN ? WIRE_AGAIN : WIRE_BROKEN;
}

/* Leaves the thread's queue of errors empty, as OpenSSL needs it to be for the next call. */
static ssize_t tls_outcome(const struct wire *w, int result)
{
    if (result > 0)
        return result;
    int cause = SSL_get_error(w->tls, result);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return WIRE_AGAIN;
    ERR_clear_error();
    return cause == SSL_ERROR_ZERO_RETURN ? 0 : WIRE_BROKEN;
}

ssize_t wire_handshake(struct wire *w)
{
    ssize_t outcome = tls_outcome(w, SSL_accept(w->tls));
    return outcome == 0 ? WIRE_BROKEN : outcome;
}

ssize_t wire_read(struct wire *w, char *bytes, size_t size)
{
    if (!w->tls)
        return plain_outcome(recv(w->fd, bytes, size, 0));
    /* One record at a time would make the next stage work in small pieces. */
    size_t filled = 0;
    do {
        ssize_t got = tls_outcome(w, SSL_read(w->tls, bytes + filled, (int)(size - filled)));
        if (got <= 0)
            return filled && got != WIRE_BROKEN ? (ssize_t)filled : got;
        filled += (size_t)got;
    } while (filled < size && SSL_has_pending(w->tls));
    return (ssize_t)filled;
}

ssize_t wire_peek(struct wire *w, char *bytes, size_t size, bool *is_all)
{
    bool has_ended = poll(&(struct pollfd){w->fd, POLLRDHUP}, 1, 0) > 0;
    ssize_t got = plain_outcome(recv(w->fd, bytes, size, MSG_PEEK));
    *is_all = has_ended || got == 0 || got == WIRE_BROKEN;
    return got;
}

bool wire_write(struct wire *w, struct slice *bytes)
{
    while (bytes->size) {
        ssize_t sent = w->tls ? tls_outcome(w, SSL_write(w->tls, bytes->data, (int)bytes->size))
                              : plain_outcome(send(w->fd, bytes->data, bytes->size, MSG_NOSIGNAL));
        if (sent <= 0)
            return sent == WIRE_AGAIN;
        *bytes = slice_from(*bytes, (size_t)sent);
    }
    return true;
}

bool wire_flush(struct wire *w, struct buf *unsent)
{
    struct slice rest = buf_slice(unsent);
    bool ok = !unsent->failed && wire_write(w, &rest);
    if (rest.size)
        buf_drop_front(unsent, unsent->size - rest.size);
    else
        buf_fini(unsent);
    return ok;
}

void wire_end_writing(struct wire *w)
{
    if (w->tls) {
        SSL_shutdown(w->tls);
        ERR_clear_error();
    }
    shutdown(w->fd, SHUT_WR);
}

bool wire_has_delivered(const struct wire *w)
{
    int queued_bytes;
    return ioctl(w->fd, SIOCOUTQ, &queued_bytes) != 0 || queued_bytes == 0;
}
