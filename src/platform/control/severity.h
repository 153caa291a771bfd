/* severity.h: how serious a line that a job printed is.
 *
 * Programs write progress to standard error, so the stream alone says little. A line is INFO unless
 * it is marked in a way that Cloud Logging, Python, absl, glog or a command-line tool marks it. */
#pragma once
#include "platform/db/logs.h"
#include "platform/executor/executor.h"

/* Appends to `text` what is to be stored: the line, or the message of a JSON line that holds little
 * else. `*in_traceback` carries over from the replica's last line. */
enum severity severity_of_line(enum log_stream stream, struct slice line, bool *in_traceback,
                               struct buf *text);
