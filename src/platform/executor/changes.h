/* changes.h: says which gangs' folders have changed, through one descriptor.
 * Where the kernel has no more watches to give, a timer names every gang now and then instead. */
#pragma once
#include <limits.h>

#include "base/json.h"

struct changes {
    int fd; /* readable until changes_next has given NULL */
    int inotify, timer;
    const char *folder;
    json_t *watches; /* from each gang to its watch's number */
    json_t *gangs;   /* from that number, in decimal, to the gang */
    json_t *pending; /* a set of gangs */
    char named[NAME_MAX + 1];
};

/* `folder` holds the gangs' folders, and is borrowed. Call changes_fini even if it fails. */
MUST_USE bool changes_init(struct changes *c, const char *folder, struct err *err);
void changes_fini(struct changes *c);

void changes_watch(struct changes *c, const char *gang); /* if its folder exists; may be repeated */
void changes_forget(struct changes *c, const char *gang);
const char *changes_next(struct changes *c); /* good until the next call; NULL when there is none */
