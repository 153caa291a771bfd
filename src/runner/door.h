/* door.h: the packets by which a replica reaches a standby. See standby.h. */
#pragma once
#include <sys/types.h>

#include "base/slice.h"

/* What a packet brings. DOOR_ORDERS is the FIFO for a runner, and the plan for an init process. */
enum { DOOR_CLAIM, DOOR_ORDERS, DOOR_INPUT, DOOR_DESCRIPTORS };

/* Sends the contents, which must not be empty, with copies of the descriptors. It never waits. */
bool door_send(int door, struct slice contents, const int fds[DOOR_DESCRIPTORS]);

/* As recv, without waiting. A packet that lacks its descriptors counts as the end, which is 0. */
ssize_t door_receive(int door, char *contents, size_t size, int fds[DOOR_DESCRIPTORS]);
void door_close_all(const int fds[DOOR_DESCRIPTORS]);
