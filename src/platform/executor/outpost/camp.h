/* camp.h: an outpost's folder on its node, and the promise that nothing in it outlives the outpost.
 *
 * Runners are made to outlive whoever starts them. So a second process, the sentry, waits for the
 * outpost to go, however it goes, and then kills what runs in the folder and removes it. If both
 * are killed at once, the next outpost on that node does so. */
#pragma once
#include <sys/types.h>

#include "platform/executor/remote/settings.h"

struct camp {
    pid_t sentry;
    int to_sentry, lock_fd;
    struct path base, cache; /* which all of this user's outposts share */
    struct path folder;      /* empty until it is pitched */
};

/* It forks, so call it before there are threads. */
MUST_USE bool camp_init(struct camp *camp, struct err *err);
void camp_fini(struct camp *camp); /* returns once all is gone */

/* Makes `base` and finds `cache`. */
MUST_USE bool camp_choose_ground(struct camp *camp, const struct node_config *node,
                                 struct err *err);
/* Makes the folder there, and clears those that dead outposts have left. */
MUST_USE bool camp_pitch(struct camp *camp, const char *gang, size_t post, struct err *err);
