/* mock_server.h: an HTTP server on loopback that gives scripted answers, faulty ones too, and
 * records what it was asked. Each connection carries one request. These abort if they fail. */
#pragma once
#include <pthread.h>

#include "base/buf.h"

#define MOCK_MAX_REQUESTS 16

struct mock_reply {
    unsigned status;     /* 0 hangs up without a word; 500 once the script has run out */
    const char *body;    /* may be NULL */
    const char *headers; /* lines that end in CRLF; may be NULL */
    size_t unsent_bytes; /* the Content-Length promises this many more than come */
    bool is_silent;      /* says nothing until the client hangs up */
};

struct mock_server {
    char url[32];
    /* Whole, with their bodies. Read them only after mock_stop. */
    struct buf requests[MOCK_MAX_REQUESTS];
    size_t request_count;

    struct mock_reply script[MOCK_MAX_REQUESTS]; /* a copy, as the thread can outlast a test */
    size_t script_size;
    bool is_running;
    int fd;
    pthread_t thread;
};

#define MOCK_START(server, ...)                                                                    \
    mock_start(server, (const struct mock_reply[]){__VA_ARGS__},                                   \
               sizeof((const struct mock_reply[]){__VA_ARGS__}) / sizeof(struct mock_reply))

void mock_start(struct mock_server *server, const struct mock_reply *script, size_t script_size);
void mock_stop(struct mock_server *server); /* may be repeated */
void mock_fini(struct mock_server *server); /* stops it too, and accepts a zeroed one */

/* Whether that request came, and holds the text. It stops the server. */
bool mock_saw(struct mock_server *server, size_t index, const char *text);
