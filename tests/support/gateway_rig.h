/* gateway_rig.h: a gateway on loopback with the echo service, and a blocking client for it.
 * These calls abort if they fail, or wait for a minute in vain. */
#pragma once
#include <openssl/types.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "support/echo_service.h"

#define RIG_NAME "gpu.example"
#define RIG_FILE_BYTES (24 * MIB) /* more than the sockets on the way can hold */

_Noreturn void rig_fail(const char *what, const char *file, int line);
#define rig_check(condition) ((condition) ? (void)0 : rig_fail(#condition, __FILE__, __LINE__))

#define wait_until(condition)                                                                      \
    for (double give_up_at = clock_seconds() + 60; !(condition); usleep(500))                      \
    rig_check(clock_seconds() < give_up_at && "waiting for " #condition)

struct rig {
    struct echo echo;
    struct authority *authority;
    struct listener listener;
    unsigned port;
    struct gateway *gateway;
    SSL_CTX *trust; /* the authority alone, checked strictly */
    size_t descriptors_before;
};

/* Fills in the authority. */
struct rig *rig_start(struct gateway_settings settings);
void rig_stop_gateway(struct rig *rig);
pthread_t rig_begin_to_stop(struct rig *rig); /* the same, on a thread for the caller to join */
/* Checks that every clean-up has run, and that no descriptor is left open. */
void rig_stop(struct rig *rig);

struct slice rig_bytes(size_t size); /* the first bytes of the echo service's file */
size_t count_descriptors(void);
unsigned open_loopback(struct listener *listener); /* returns its port */

struct client {
    int fd;
    SSL *tls;
};

enum way { WAY_PLAIN, WAY_TLS, WAY_CONNECT, WAYS };

/* `protocols` is a list for ALPN, or NULL. */
struct client client_open(const struct rig *rig, enum way way, const char *protocols);
/* False if the certificate is refused. With no `name`, it must cover 127.0.0.1. */
bool client_shake_hands(struct client *c, SSL_CTX *trust, const char *name, const char *protocols);
void client_close(struct client *c);
void client_reset(struct client *c); /* closes it abruptly */

void client_send(struct client *c, struct slice bytes);
PRINTF_LIKE(2) void client_say(struct client *c, const char *format, ...);
size_t client_read(struct client *c, void *bytes, size_t size); /* fewer only at the end */
size_t client_drain(struct client *c); /* waits for the end, and returns how much came */

struct answer {
    unsigned status;
    char head[2048];
    struct slice body; /* ends in a NUL, and lasts until the next answer */
};

struct answer client_answer_head(struct client *c);
struct answer client_answer(struct client *c);
struct answer client_get(struct client *c, const char *target);
struct answer client_post(struct client *c, const char *target, struct slice body);
void client_start_post(struct client *c, const char *target, size_t size, const char *headers);
