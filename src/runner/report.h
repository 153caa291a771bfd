/* report.h: the init process's end of its socket to the runner. See protocol.h.
 * If the runner has gone, these calls end the whole tree and do not return. */
#pragma once
#include "base/macros.h"
#include "base/slice.h"
#include "runner/protocol.h"

/* These return once the runner has dealt with the report. An order to terminate that comes
 * meanwhile becomes a pending SIGTERM, which the caller must have blocked. */
void report_send(enum report_kind kind, struct slice contents);
PRINTF_LIKE(2) void report_text(enum report_kind kind, const char *format, ...);
void report_descriptor(enum report_kind kind, int fd); /* the runner gets a copy of it */
size_t report_ask(enum report_kind kind, struct slice question, struct iovec answer); /* its size */

void report_take_order(void); /* when PARENT_FD is readable */

/* Sends one byte and a copy of `fd` on any socket, and waits for no answer. */
bool report_enclose(int socket, char byte, int fd);

/* For the runner: takes a packet of up to REPORT_MAX_BYTES as recv does, and in `*enclosed` the
 * descriptor that came with it, or -1. */
ssize_t report_receive(int socket, char *packet, int *enclosed);
