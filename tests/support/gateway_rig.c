#include "support/gateway_rig.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>

#include "base/mem.h"
#include "support/scratch.h"

void rig_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, what);
    abort();
}

struct slice rig_bytes(size_t size)
{
    static uint32_t words[RIG_FILE_BYTES / sizeof(uint32_t)];
    if (words[1] == 0)
        for (uint32_t i = 0; i < COUNT_OF(words); i++)
            words[i] = i * 2654435761U;
    return (struct slice){(const char *)words, size};
}

size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    rig_check(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

unsigned open_loopback(struct listener *listener)
{
    struct address address;
    struct err err;
    rig_check(address_of_host(&address, "127.0.0.1", 0, &err));
    rig_check(listener_open(listener, &address, &err));
    return (unsigned)strtoul(strrchr(listener->url, ':') + 1, NULL, 10);
}

struct rig *rig_start(struct gateway_settings settings)
{
    struct err err;
    struct rig *rig = NEW(struct rig);
    signal(SIGPIPE, SIG_IGN);
    unsetenv("https_proxy");
    unsetenv("HTTPS_PROXY");
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    rig->descriptors_before = count_descriptors();
    rig->echo.file = scratch_path("file");
    if (!file_exists(rig->echo.file.text))
        scratch_file("file", rig_bytes(RIG_FILE_BYTES));

    json_t *names = json_pack("[s]", RIG_NAME);
    settings.authority = rig->authority = authority_open(scratch_path("keys").text, names, &err);
    json_decref(names);
    rig->trust = SSL_CTX_new(TLS_client_method());
    rig_check(SSL_CTX_load_verify_file(rig->trust, scratch_path("keys/ca.pem").text));
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(rig->trust), X509_V_FLAG_X509_STRICT);

    rig->port = open_loopback(&rig->listener);
    struct gateway_service service = echo_service(&rig->echo);
    rig->gateway = gateway_start(&rig->listener, &settings, &service, &err);
    if (!rig->gateway)
        rig_fail(err.message, __FILE__, __LINE__);
    return rig;
}

void rig_stop_gateway(struct rig *rig)
{
    gateway_stop(rig->gateway);
    rig->gateway = NULL;
    rig_check(rig->echo.cleaned_up == rig->echo.begun);
}

static void *stop_gateway(void *rig)
{
    rig_stop_gateway(rig);
    return NULL;
}

pthread_t rig_begin_to_stop(struct rig *rig)
{
    struct err err;
    pthread_t stopper;
    rig_check(thread_start(&stopper, "stopper", stop_gateway, rig, &err));
    return stopper;
}

void rig_stop(struct rig *rig)
{
    rig_stop_gateway(rig);
    listener_close(&rig->listener);
    authority_close(rig->authority);
    SSL_CTX_free(rig->trust);
    rig_check(count_descriptors() == rig->descriptors_before);
    free(rig);
}

bool client_shake_hands(struct client *c, SSL_CTX *trust, const char *name, const char *protocols)
{
    c->tls = SSL_new(trust);
    SSL_set_verify(c->tls, SSL_VERIFY_PEER, NULL);
    rig_check(SSL_set_fd(c->tls, c->fd) && SSL_set1_host(c->tls, name ? name : "127.0.0.1"));
    if (name)
        SSL_set_tlsext_host_name(c->tls, name);
    if (protocols)
        SSL_set_alpn_protos(c->tls, (const unsigned char *)protocols, (unsigned)strlen(protocols));
    bool ok = SSL_connect(c->tls) == 1;
    ERR_clear_error();
    return ok;
}

struct client client_open(const struct rig *rig, enum way way, const char *protocols)
{
    const struct address *address = &rig->listener.address;
    struct client c = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct timeval patience = {60};
    setsockopt(c.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(c.fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(c.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    rig_check(connect(c.fd, &address->any, address->size) == 0);
    if (way == WAY_CONNECT) {
        client_say(&c, "CONNECT storage.googleapis.com:443 HTTP/1.0\r\n\r\n");
        rig_check(client_answer_head(&c).status == 200);
    }
    const char *name = way == WAY_CONNECT ? "storage.googleapis.com" : NULL;
    rig_check(way == WAY_PLAIN || client_shake_hands(&c, rig->trust, name, protocols));
    return c;
}

void client_close(struct client *c)
{
    SSL_free(c->tls);
    close(c->fd);
}

void client_reset(struct client *c)
{
    setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    client_close(c);
}

void client_send(struct client *c, struct slice bytes)
{
    while (bytes.size) {
        ssize_t sent = c->tls ? SSL_write(c->tls, bytes.data, (int)bytes.size)
                              : write(c->fd, bytes.data, bytes.size);
        rig_check(sent > 0);
        bytes = slice_from(bytes, (size_t)sent);
    }
}

void client_say(struct client *c, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    rig_check(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    client_send(c, slice_of(text));
    free(text);
}

size_t client_read(struct client *c, void *bytes, size_t size)
{
    size_t filled = 0;
    while (filled < size) {
        char *room = (char *)bytes + filled;
        errno = 0;
        ssize_t got = c->tls ? SSL_read(c->tls, room, (int)(size - filled))
                             : read(c->fd, room, size - filled);
        rig_check(got > 0 || errno != EAGAIN);
        if (got <= 0)
            break;
        filled += (size_t)got;
    }
    ERR_clear_error();
    return filled;
}

size_t client_drain(struct client *c)
{
    char dropped[64 * KIB];
    size_t total = 0, got;
    do
        total += got = client_read(c, dropped, sizeof dropped);
    while (got == sizeof dropped);
    return total;
}

struct answer client_answer_head(struct client *c)
{
    struct answer a = {.body = SLICE("")};
    for (size_t size = 0; !strstr(a.head, "\r\n\r\n"); size++)
        rig_check(size + 1 < sizeof a.head && client_read(c, &a.head[size], 1) == 1);
    a.status = (unsigned)strtoul(a.head + strlen("HTTP/1.1 "), NULL, 10);
    return a;
}

struct answer client_answer(struct client *c)
{
    static char body[RIG_FILE_BYTES + 1];
    struct answer a = client_answer_head(c);
    const char *length = strstr(a.head, "Content-Length: ");
    size_t size = length ? strtoul(strchr(length, ' '), NULL, 10) : 0;
    rig_check(size < sizeof body && client_read(c, body, size) == size);
    body[size] = '\0';
    a.body = (struct slice){body, size};
    return a;
}

struct answer client_get(struct client *c, const char *target)
{
    client_say(c, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", target);
    return client_answer(c);
}

void client_start_post(struct client *c, const char *target, size_t size, const char *headers)
{
    client_say(c, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n%s\r\n", target,
               size, headers);
}

struct answer client_post(struct client *c, const char *target, struct slice body)
{
    client_start_post(c, target, body.size, "");
    client_send(c, body);
    return client_answer(c);
}
