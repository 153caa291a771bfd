#include "support/mock_server.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define TLS_HELLO 0x16 /* which counts as a whole request */

static bool read_more(int fd, struct buf *request)
{
    char chunk[16 * KIB];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got > 0)
        buf_add(request, (struct slice){chunk, (size_t)got});
    return got > 0;
}

static void read_request(int fd, struct buf *request)
{
    while (!strstr(buf_string(request), "\r\n\r\n"))
        if (!read_more(fd, request) || *request->data == TLS_HELLO)
            return;
    const char *text = buf_string(request), *length = strstr(text, "Content-Length: ");
    size_t size = (size_t)(strstr(text, "\r\n\r\n") - text) + strlen("\r\n\r\n");
    size += length ? strtoul(length + strlen("Content-Length: "), NULL, 10) : 0;
    while (request->size < size && read_more(fd, request))
        continue;
}

static void answer(int fd, const struct mock_reply *reply)
{
    struct buf text = BUF_WITH_LIMIT(16 * MIB);
    const char *body = reply->body ? reply->body : "";
    while (reply->is_silent && read_more(fd, &text))
        continue;
    if (reply->status) {
        buf_printf(&text, "HTTP/1.1 %u X\r\nConnection: close\r\nContent-Length: %zu\r\n%s\r\n%s",
                   reply->status, strlen(body) + reply->unsent_bytes,
                   reply->headers ? reply->headers : "", body);
        send(fd, text.data, text.size, MSG_NOSIGNAL);
    }
    buf_fini(&text);
}

static void *serve(void *argument)
{
    struct mock_server *server = argument;
    for (int fd; (fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        size_t index = MIN(server->request_count, MOCK_MAX_REQUESTS - 1);
        server->request_count = index + 1;
        buf_clear(&server->requests[index]);
        read_request(fd, &server->requests[index]);
        answer(fd,
               index < server->script_size ? &server->script[index] : &(struct mock_reply){500});
    }
    return NULL;
}

void mock_start(struct mock_server *server, const struct mock_reply *script, size_t script_size)
{
    mock_fini(server);
    *server = (struct mock_server){.script_size = MIN(script_size, MOCK_MAX_REQUESTS),
                                   .is_running = true};
    for (size_t i = 0; i < server->script_size; i++)
        server->script[i] = script[i];
    for (size_t i = 0; i < MOCK_MAX_REQUESTS; i++)
        server->requests[i] = BUF_WITH_LIMIT(16 * MIB);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    server->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(server->fd, (struct sockaddr *)&address, size) != 0 || listen(server->fd, 8) != 0 ||
        getsockname(server->fd, (struct sockaddr *)&address, &size) != 0 ||
        pthread_create(&server->thread, NULL, serve, server) != 0)
        abort();
    snprintf(server->url, sizeof server->url, "http://127.0.0.1:%u", ntohs(address.sin_port));
}

void mock_stop(struct mock_server *server)
{
    if (!server->is_running)
        return;
    shutdown(server->fd, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->fd);
    server->is_running = false;
}

void mock_fini(struct mock_server *server)
{
    mock_stop(server);
    for (size_t i = 0; i < MOCK_MAX_REQUESTS; i++)
        buf_fini(&server->requests[i]);
    *server = (struct mock_server){0};
}

bool mock_saw(struct mock_server *server, size_t index, const char *text)
{
    mock_stop(server);
    return index < server->request_count && strstr(buf_string(&server->requests[index]), text);
}
