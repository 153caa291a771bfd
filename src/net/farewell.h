/* farewell.h: closing a connection so that the client hears our last words.
 *
 * Closing a socket that has unread data resets it, and a client that is still sending would never
 * see its refusal. So the socket is read to its end first, for as long as the client keeps sending,
 * within a limit.
 * Threads: the loop's. */
#pragma once
#include "net/wire.h"

/* Takes the wire, and copies the words. */
void farewell_start(struct loop *loop, struct wire *wire, struct slice last_words);

/* Answers a CONNECT with an error in HTTP/1.1, and says farewell. */
void farewell_refuse(struct loop *loop, struct wire *wire, unsigned status, const struct err *err);
