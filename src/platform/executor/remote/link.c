#include "platform/executor/remote/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"

#define MESSAGE_MAX_BYTES (32 * MIB)
#define OPENING_SECONDS 5.0 /* for a connection, and again for its handshake */
#define OPENING_MAX_BYTES (16 * KIB)
#define DEAD_PEER_SECONDS 30
#define MOST_DROPPED_BYTES (64 * MIB)
#define RELAY_BYTES (64 * KIB)

struct link {
    SSL *tls;
    int fd, cancel_fd;
    struct link_key key; /* the site's, at the server */
    char gang[NAME_MAX_BYTES + 1];
    struct buf input;
};

static SSL_CTX *context;

static unsigned copy_key(const struct link_key *key, unsigned char *out, unsigned capacity)
{
    unsigned size = sizeof key->text - 1;
    if (size > capacity)
        return 0;
    memcpy(out, key->text, size);
    return size;
}

static unsigned give_outpost_key(SSL *tls, const char *hint, char *identity, unsigned identity_room,
                                 unsigned char *key, unsigned key_room)
{
    const struct link *l = SSL_get_app_data(tls);
    snprintf(identity, identity_room, "%s", l->gang);
    return copy_key(&l->key, key, key_room);
}

static unsigned give_server_key(SSL *tls, const char *identity, unsigned char *key, unsigned room)
{
    struct link *l = SSL_get_app_data(tls);
    if (!identity || !is_name(identity))
        return 0;
    snprintf(l->gang, sizeof l->gang, "%s", identity);
    struct link_key derived = link_key_derive(&l->key, identity);
    return copy_key(&derived, key, room);
}

static void make_context(void)
{
    if (!(context = SSL_CTX_new(TLS_method())))
        return;
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"); /* such keys go with SHA-256 */
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_psk_client_callback(context, give_outpost_key);
    SSL_CTX_set_psk_server_callback(context, give_server_key);
}

static bool await(struct pollfd wanted, int cancel_fd, double deadline, struct err *err)
{
    struct pollfd events[] = {wanted, {cancel_fd, POLLIN}};
    for (double left; (left = deadline - clock_seconds()) > 0;)
        if (poll(events, COUNT_OF(events), (int)(left * 1000) + 1) > 0)
            return !events[1].revents || err_set(err, ERR_CANCELLED, "it was called off");
    return err_set(err, ERR_UNAVAILABLE, "there is no answer");
}

/* What a call that has not succeeded waits for, or 0 if it has failed. */
static short wish_of(const struct link *l, int result)
{
    int error = SSL_get_error(l->tls, result);
    ERR_clear_error();
    return (short)(error == SSL_ERROR_WANT_READ    ? POLLIN
                   : error == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                   : 0);
}

static bool await_retry(const struct link *l, int result, double deadline, struct err *err)
{
    short wish = wish_of(l, result);
    return wish ? await((struct pollfd){l->fd, wish}, l->cancel_fd, deadline, err)
                : err_set(err, ERR_UNAVAILABLE, "the connection was closed");
}

void socket_tune(int fd)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, DEAD_PEER_SECONDS / 2},
        {IPPROTO_TCP, TCP_KEEPINTVL, DEAD_PEER_SECONDS / 6},
        {IPPROTO_TCP, TCP_KEEPCNT, 3},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

/* Only the key resumes a session here, so one that was not resumed was made without it. */
static struct link *shake_hands(struct link *l, int (*step)(SSL *), struct err *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_context);
    socket_tune(l->fd);
    l->input = BUF_WITH_LIMIT(MESSAGE_MAX_BYTES + LINK_PIECE_BYTES + 1);
    bool ok = (context && (l->tls = SSL_new(context)) && SSL_set_fd(l->tls, l->fd) &&
               SSL_set_app_data(l->tls, l)) ||
              err_set(err, ERR_RESOURCE_EXHAUSTED, "cannot set TLS up");
    double deadline = clock_seconds() + OPENING_SECONDS;
    for (int result; ok && (result = step(l->tls)) != 1;)
        ok = await_retry(l, result, deadline, err);
    if (ok && (SSL_session_reused(l->tls) ||
               err_set(err, ERR_UNAUTHENTICATED, "it does not know the gang's key")))
        return l;
    link_close(l);
    return NULL;
}

static int dial_one(const struct addrinfo *to, int cancel_fd, struct err *err)
{
    int fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), failure = 0;
    if (fd < 0 || (connect(fd, to->ai_addr, to->ai_addrlen) != 0 && errno != EINPROGRESS))
        failure = errno;
    else if (!await((struct pollfd){fd, POLLOUT}, cancel_fd, clock_seconds() + OPENING_SECONDS,
                    err))
        failure = ETIMEDOUT;
    else
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (!failure) {
        socket_tune(fd);
        return fd;
    }
    if (fd >= 0)
        close(fd);
    err_format(err, ERR_UNAVAILABLE, "%s", strerror(failure));
    return -1;
}

int socket_dial(const struct host_port *address, int cancel_fd, struct err *err)
{
    char port[16];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(address->host, port, &hints, &found), fd = -1;
    if (failure) {
        err_format(err, ERR_UNAVAILABLE, "%s", gai_strerror(failure));
        return -1;
    }
    for (const struct addrinfo *to = found; to && fd < 0; to = to->ai_next)
        fd = dial_one(to, cancel_fd, err);
    freeaddrinfo(found);
    return fd;
}

struct link *link_connect(const struct ticket *ticket, int cancel_fd, struct err *err)
{
    struct link *l = NULL;
    int fd = socket_dial(&ticket->server, cancel_fd, err);
    if (fd >= 0) {
        l = NEW(struct link);
        *l = (struct link){.fd = fd, .cancel_fd = cancel_fd, .key = ticket->key};
        snprintf(l->gang, sizeof l->gang, "%s", ticket->gang);
        if (!(l = shake_hands(l, SSL_connect, err)))
            err_prefix(err, "the handshake failed, as it does with another server's ticket");
    }
    if (!l)
        err_prefix(err, "cannot reach the server at %s", host_port_format(&ticket->server).text);
    return l;
}

struct link *link_dial(const struct ticket *ticket, json_t *opening, int cancel_fd, struct err *err)
{
    struct link *l = link_connect(ticket, cancel_fd, err);
    if (!l)
        json_decref(opening);
    else if (link_send(l, opening, NO_BYTES, err))
        return l;
    link_close(l);
    return NULL;
}

struct link *link_accept(int fd, const struct link_key *site_key, int cancel_fd, struct err *err)
{
    struct link *l = NEW(struct link);
    *l = (struct link){.fd = fd, .cancel_fd = cancel_fd, .key = *site_key};
    return shake_hands(l, SSL_accept, err);
}

void link_close(struct link *l)
{
    if (!l)
        return;
    SSL_free(l->tls);
    close(l->fd);
    buf_fini(&l->input);
    free(l);
}

const char *link_gang(const struct link *l)
{
    return l->gang;
}

int link_descriptor(const struct link *l)
{
    return l->fd;
}

bool link_has_input(const struct link *l)
{
    return SSL_pending(l->tls) > 0 || poll(&(struct pollfd){l->fd, POLLIN}, 1, 0) > 0;
}

json_t *message_new(const char *op, json_t *members)
{
    json_t *message = members ? members : json_object();
    json_object_set_new(message, "op", json_string(op));
    return message;
}

bool message_is(const json_t *message, const char *op)
{
    return strcmp(json_get_string(message, "op"), op) == 0;
}

static bool write_all(struct link *l, struct slice bytes, struct err *err)
{
    for (size_t wrote; bytes.size;)
        if (SSL_write_ex(l->tls, bytes.data, bytes.size, &wrote))
            bytes = slice_from(bytes, wrote);
        else if (!await_retry(l, 0, clock_seconds() + LINK_STALL_SECONDS, err))
            return false;
    return true;
}

static bool read_all(struct link *l, void *out, size_t size, double deadline, struct err *err)
{
    for (size_t done = 0, got; done < size;)
        if (SSL_read_ex(l->tls, (char *)out + done, size - done, &got))
            done += got;
        else if (!await_retry(l, 0, MIN(deadline, clock_seconds() + LINK_STALL_SECONDS), err))
            return false;
    return true;
}

bool link_send(struct link *l, json_t *message, struct slice bytes, struct err *err)
{
    char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text)
        return err_set(err, ERR_INVALID_ARGUMENT, "a message holds text that is not UTF-8");
    uint32_t sizes[] = {htonl((uint32_t)strlen(text)), htonl((uint32_t)bytes.size)};
    struct buf frame = BUF_WITH_LIMIT(MESSAGE_MAX_BYTES);
    buf_add(&frame, (struct slice){(const char *)sizes, sizeof sizes});
    buf_add(&frame, slice_of(text));
    bool ok = buf_check(&frame, "a message", err) && write_all(l, buf_slice(&frame), err) &&
              write_all(l, bytes, err);
    buf_fini(&frame);
    free(text);
    return ok;
}

static json_t *receive(struct link *l, size_t most, double deadline, struct slice *bytes,
                       struct err *err)
{
    uint32_t sizes[2];
    if (!read_all(l, sizes, sizeof sizes, deadline, err))
        return NULL;
    size_t text_size = ntohl(sizes[0]), size = ntohl(sizes[1]);
    char *room = text_size <= most && size <= MIN(most, LINK_PIECE_BYTES)
                     ? buf_reserve(&l->input, text_size + size)
                     : NULL;
    if (room && !read_all(l, room, text_size + size, deadline, err))
        return NULL;
    json_t *message = room ? json_loadb(room, text_size, 0, NULL) : NULL;
    if (!message)
        err_format(err, ERR_DATA_LOSS, "a message is damaged");
    else if (bytes)
        *bytes = (struct slice){room + text_size, size};
    return message;
}

json_t *link_receive(struct link *l, struct slice *bytes, struct err *err)
{
    return receive(l, MESSAGE_MAX_BYTES, INFINITY, bytes, err);
}

json_t *link_receive_opening(struct link *l, struct err *err)
{
    return receive(l, OPENING_MAX_BYTES, clock_seconds() + LINK_STALL_SECONDS, NULL, err);
}

/* One direction of a relay. */
struct lane {
    char bytes[RELAY_BYTES];
    size_t sent, size, dropped;
    bool is_over;
    struct pollfd waits_for;
};

/* These move what they can, and return false if the link has broken. */

static bool carry_in(struct link *l, int socket, struct lane *lane)
{
    for (;;) {
        if (lane->sent == lane->size) {
            lane->sent = 0;
            if (!SSL_read_ex(l->tls, lane->bytes, sizeof lane->bytes, &lane->size)) {
                lane->size = 0;
                lane->waits_for = (struct pollfd){l->fd, wish_of(l, 0)};
                lane->is_over = SSL_get_shutdown(l->tls) & SSL_RECEIVED_SHUTDOWN;
                if (lane->is_over)
                    shutdown(socket, SHUT_WR);
                return lane->is_over || lane->waits_for.events;
            }
        }
        ssize_t sent = write(socket, lane->bytes + lane->sent, lane->size - lane->sent);
        if (sent < 0 && errno == EAGAIN) {
            lane->waits_for = (struct pollfd){socket, POLLOUT};
            return true;
        }
        /* A side that takes no more may have answered first, so we do not hang up at once. */
        if (sent < 0 && (lane->dropped += lane->size) > MOST_DROPPED_BYTES)
            return false;
        lane->sent = sent < 0 ? lane->size : lane->sent + (size_t)sent;
    }
}

static bool carry_out(struct link *l, int socket, struct lane *lane)
{
    for (size_t wrote;; lane->sent += wrote) {
        if (lane->sent == lane->size) {
            ssize_t got = read(socket, lane->bytes, sizeof lane->bytes);
            lane->waits_for = (struct pollfd){socket, POLLIN};
            if (got < 0 && errno == EAGAIN)
                return true;
            lane->sent = 0;
            lane->size = (size_t)MAX(got, 0);
        }
        int result = lane->size ? SSL_write_ex(l->tls, lane->bytes + lane->sent,
                                               lane->size - lane->sent, &wrote)
                                : SSL_shutdown(l->tls);
        lane->is_over = !lane->size && result >= 0;
        if (lane->is_over)
            return true;
        if (!lane->size || !result) {
            lane->waits_for = (struct pollfd){l->fd, wish_of(l, result)};
            return lane->waits_for.events;
        }
    }
}

void link_relay(struct link *l, int socket)
{
    struct lane *in = NEW(struct lane), *out = NEW(struct lane);
    while ((in->is_over || carry_in(l, socket, in)) &&
           (out->is_over || carry_out(l, socket, out)) && !(in->is_over && out->is_over)) {
        const struct pollfd nothing = {-1};
        struct pollfd events[] = {{l->cancel_fd, POLLIN},
                                  in->is_over ? nothing : in->waits_for,
                                  out->is_over ? nothing : out->waits_for};
        if (poll(events, COUNT_OF(events), -1) > 0 && events[0].revents)
            break;
    }
    free(in);
    free(out);
    close(socket);
}
