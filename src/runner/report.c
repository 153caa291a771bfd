#include "runner/report.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runner/descendants.h"

/* `contents` takes what follows the order, and is cut down to that. */
static enum order take_order(struct iovec *contents)
{
    char order;
    struct iovec parts[] = {{&order, 1}, *contents};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(PARENT_FD, &packet, 0));
    if (got < 1) {
        descendants_end();
        _exit(1);
    }
    if (order == ORDER_TERMINATE)
        raise(SIGTERM);
    else
        contents->iov_len = (size_t)got - 1;
    return (enum order)order;
}

void report_take_order(void)
{
    take_order(&(struct iovec){0});
}

static size_t await_answer(bool was_sent, struct iovec answer)
{
    if (!was_sent)
        shutdown(PARENT_FD, SHUT_RDWR); /* so that we wait for none */
    while (take_order(&answer) != ORDER_GO_ON)
        continue;
    return answer.iov_len;
}

size_t report_ask(enum report_kind kind, struct slice question, struct iovec answer)
{
    struct iovec parts[] = {{&(char){(char)kind}, 1},
                            {(void *)question.data, MIN(question.size, REPORT_MAX_BYTES - 1)}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    return await_answer(sendmsg(PARENT_FD, &packet, MSG_NOSIGNAL) >= 0, answer);
}

void report_send(enum report_kind kind, struct slice contents)
{
    report_ask(kind, contents, (struct iovec){0});
}

bool report_enclose(int socket, char byte, int fd)
{
    union enclosure enclosure = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                                            .cmsg_level = SOL_SOCKET,
                                            .cmsg_type = SCM_RIGHTS}};
    memcpy(enclosure.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr packet = {.msg_iov = &(struct iovec){&byte, 1},
                            .msg_iovlen = 1,
                            .msg_control = &enclosure,
                            .msg_controllen = enclosure.header.cmsg_len};
    return sendmsg(socket, &packet, MSG_NOSIGNAL) >= 0;
}

void report_descriptor(enum report_kind kind, int fd)
{
    await_answer(report_enclose(PARENT_FD, (char)kind, fd), (struct iovec){0});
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

ssize_t report_receive(int socket, char *packet, int *enclosed)
{
    union enclosure enclosure = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){packet, REPORT_MAX_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = sizeof enclosure};
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    *enclosed = -1;
    if (got > 0 && message.msg_controllen)
        memcpy(enclosed, enclosure.bytes + CMSG_LEN(0), sizeof *enclosed);
    return got;
}
