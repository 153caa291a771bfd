/* mount.h: has a FUSE client, rclone or gcsfuse, show the project's buckets in the porter's folder.
 */
#pragma once
#include <sys/types.h>

#include "platform/porter/errand.h"

/* Returns once they are there. The client is this thread's child, and ends with it. */
MUST_USE bool mount_begin(const struct errand *e, pid_t *client, struct err *err);
/* Returns once all that has been closed is stored. */
MUST_USE bool mount_flush(const struct errand *e, pid_t client, struct err *err);
void mount_end(const struct errand *e); /* safe to repeat, and from any thread */
