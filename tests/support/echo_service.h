/* echo_service.h: a service for the gateway, with one path for each thing that an exchange can do.
 * N is the number in the query, as in /echo?1000.
 *
 *   /head      its head and its X-Probe header, as JSON
 *   /echo?N    collects up to N bytes (8 MiB without N) and sends them back
 *   /sum?N     streams, and answers "SIZE SUM"; with N, the sink fails once N bytes have come
 *   /file?N    N bytes of `file`, from its second byte, as a 206
 *   /pause?N   pauses for N ms
 *   /gate      keeps its worker until `gate` is posted, and then is /echo
 *   /keep      returns, and leaves the exchange in `kept`
 *   /status?N  that status, with headers good and bad
 *   any other  NOT_FOUND, without reading the body */
#pragma once
#include <semaphore.h>
#include <stdatomic.h>

#include "base/file.h"
#include "net/gateway.h"

#define ECHO_TUNNEL_TOKEN "sesame"

struct echo {
    struct path file;
    sem_t gate;
    struct exchange *_Atomic kept;
    atomic_size_t begun, resumed, cleaned_up, streamed_bytes;
};

struct gateway_service echo_service(struct echo *echo);

uint64_t echo_sum(uint64_t before, struct slice bytes); /* the same however they are cut up */
