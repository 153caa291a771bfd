/* http_worker.h: one thread of an HTTP server. For http.c alone. */
#pragma once
#include "net/http.h"

struct http_worker;

MUST_USE struct http_worker *http_worker_start(const struct http_service *service, size_t index,
                                               struct err *err);

void http_worker_give(struct http_worker *w, int socket_fd); /* the worker closes it */
size_t http_worker_load(const struct http_worker *w);        /* its open connections */

void http_worker_drain(struct http_worker *w); /* returns at once */
void http_worker_join(struct http_worker *w);  /* after http_worker_drain; frees it */
