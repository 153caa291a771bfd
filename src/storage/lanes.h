/* lanes.h: the numbered parts of one transfer, moved by several threads at once.
 *
 * Each part has one step that must happen in order, such as reading or writing the stream, and
 * takes its turn for that. So memory stays at one part for each lane, and a pipe serves as a file
 * does. The first failure ends them all. */
#pragma once
#include "storage/store.h"

#define LANES_MAX 8

struct lane {
    const struct store *store; /* for a driver, with a connection of the lane's own */
    uint64_t part;             /* counted from 0 */
    struct buf bytes;          /* for the lane's use */
    struct lanes *all;
};

struct lane_work {
    const char
        *name; /* of the object, which is not on Trainyard's server; or "", to connect to none */
    size_t lanes;
    uint64_t parts; /* at most */
    bool (*move)(void *context, struct lane *lane, struct err *err);
    void *context;
};

MUST_USE bool lanes_run(const struct store *s, const struct lane_work *work, struct err *err);

/* If one `move` takes a turn, all must. The first fails only if another lane has. */
MUST_USE bool lane_await_turn(struct lane *lane, struct err *err);
/* After the last part, lanes that have already begun later ones still get their turns. */
void lane_pass_turn(struct lane *lane, bool is_last);
