#include "runner/report.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runner/descendants.h"

static enum order take_order(void)
{
    char order;
    if (TEMP_FAILURE_RETRY(recv(PARENT_FD, &order, 1, 0)) != 1) {
        descendants_end();
        _exit(1);
    }
    if (order == ORDER_TERMINATE)
        raise(SIGTERM);
    return (enum order)order;
}

void report_take_order(void)
{
    take_order();
}

void report_send(enum report_kind kind, struct slice contents)
{
    struct iovec parts[] = {{&(char){(char)kind}, 1},
                            {(void *)contents.data, MIN(contents.size, REPORT_MAX_BYTES - 1)}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (sendmsg(PARENT_FD, &packet, MSG_NOSIGNAL) < 0)
        shutdown(PARENT_FD, SHUT_RDWR); /* so that we wait for no answer */
    while (take_order() != ORDER_GO_ON)
        continue;
}

void report_text(enum report_kind kind, const char *format, ...)
{
    char text[2 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    report_send(kind, slice_of(text));
}
