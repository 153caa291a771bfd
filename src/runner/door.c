#include "runner/door.h"

#include <sys/socket.h>
#include <unistd.h>

#define DESCRIPTORS_BYTES (DOOR_DESCRIPTORS * sizeof(int))

union descriptors {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTORS_BYTES)];
};

static struct msghdr packet_of(struct iovec *contents, union descriptors *enclosed)
{
    return (struct msghdr){.msg_iov = contents,
                           .msg_iovlen = 1,
                           .msg_control = enclosed,
                           .msg_controllen = sizeof *enclosed};
}

bool door_send(int door, struct slice contents, const int fds[DOOR_DESCRIPTORS])
{
    union descriptors enclosed = {.header = {.cmsg_len = CMSG_LEN(DESCRIPTORS_BYTES),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS}};
    memcpy(enclosed.bytes + CMSG_LEN(0), fds, DESCRIPTORS_BYTES);
    struct iovec part = {(void *)contents.data, contents.size};
    struct msghdr packet = packet_of(&part, &enclosed);
    return sendmsg(door, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t door_receive(int door, char *contents, size_t size, int fds[DOOR_DESCRIPTORS])
{
    union descriptors enclosed = {0};
    struct iovec part = {contents, size};
    struct msghdr packet = packet_of(&part, &enclosed);
    ssize_t got = recvmsg(door, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got;
    memcpy(fds, enclosed.bytes + CMSG_LEN(0), DESCRIPTORS_BYTES);
    return enclosed.header.cmsg_len == CMSG_LEN(DESCRIPTORS_BYTES) ? got : 0;
}

void door_close_all(const int fds[DOOR_DESCRIPTORS])
{
    for (int i = 0; i < DOOR_DESCRIPTORS; i++)
        close(fds[i]);
}
