/* reflection.h: our copy of some of the API server's objects, as a list and then a watch's events
 * make it. The rules are those of "Efficient detection of changes", in Kubernetes' API concepts. */
#pragma once
#include "base/json.h"

#define EVENT_MAX_BYTES (8 * MIB)

struct reflection {
    json_t *objects;  /* by name, with little of their specs */
    char version[64]; /* where a watch resumes; "" if the objects must be listed again */
    bool has_changed; /* the caller clears it */
    struct buf line;  /* the part of an event that has come */
};

void reflection_init(struct reflection *r);
void reflection_fini(struct reflection *r);

MUST_USE bool reflection_take_list(struct reflection *r, const json_t *list, struct err *err);

/* Takes a watch's answer, cut anywhere. After a failure, that watch is of no more use. */
MUST_USE bool reflection_take_events(struct reflection *r, struct slice bytes, struct err *err);
void reflection_end_events(struct reflection *r); /* drops half an event */
