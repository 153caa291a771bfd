#include "net/http.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>

#include "base/json.h"
#include "base/mem.h"
#include "net/http_worker.h"

#define OUT_OF_DESCRIPTORS_PAUSE_MS 50

void http_respond_error(struct http_response *response, unsigned status, const struct err *err)
{
    response->status = status;
    response->content_type = "application/json";
    buf_clear(response->body);
    buf_printf(response->body, "{\"error\":{\"code\":%u,\"message\":", status);
    json_add_quoted(response->body, slice_of(err->message));
    buf_printf(response->body, ",\"status\":\"%s\"}}\n", err_code_name(err->code));
}

static void allow_many_connections(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void accept_waiting(const struct listener *listener, struct http_worker **workers,
                           size_t count)
{
    for (int i = 0; i < SOMAXCONN; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno == ECONNABORTED)
            continue;
        if (fd < 0) {
            if (errno != EAGAIN) /* the listener stays readable, so do not spin on it */
                poll(NULL, 0, OUT_OF_DESCRIPTORS_PAUSE_MS);
            return;
        }
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        struct http_worker *idlest = workers[0];
        for (size_t j = 1; j < count; j++)
            if (http_worker_load(workers[j]) < http_worker_load(idlest))
                idlest = workers[j];
        http_worker_give(idlest, fd);
    }
}

bool http_serve(struct listener *listener, size_t threads, const struct http_service *service,
                int stop_fd, struct err *err)
{
    allow_many_connections();
    struct http_worker **workers = mem_new(threads, sizeof(void *));
    size_t started = 0;
    while (started < threads && (workers[started] = http_worker_start(service, started, err)))
        started++;

    struct pollfd events[] = {{listener->fd, POLLIN}, {stop_fd, POLLIN}};
    while (started == threads && !events[1].revents) {
        poll(events, COUNT_OF(events), -1);
        accept_waiting(listener, workers, threads); /* on a stop too: they are already connected */
    }
    listener_close(listener);

    for (size_t i = 0; i < started; i++)
        http_worker_drain(workers[i]);
    for (size_t i = 0; i < started; i++)
        http_worker_join(workers[i]);
    free(workers);
    return started == threads;
}
