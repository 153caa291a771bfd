/* slot.h: one standby as the server sees it: its folder, its plan and its door.
 * See runner/standby.h for the other side. */
#pragma once
#include "platform/executor/likeness.h"
#include "platform/executor/planner.h"

struct slot {
    struct slot *next;
    struct arena arena;
    const char *stem;
    struct standby_facts facts;
    uint64_t software; /* what its folders of packages were like when it was planned */
    int door;
    bool is_waiting;
};

/* What all slots share. */
struct slot_site {
    const struct host *host;
    const char *gangs_folder;
    const char *folder; /* holds a folder for each slot */
    int epoll;          /* which is told of each door */
};

/* Plans a standby, or with no modules a runner that only builds the environment. Starts nothing. */
MUST_USE struct slot *slot_new(const struct slot_site *site, const struct warm_plan *wish,
                               struct replica_places places, bool only_builds, struct err *err);
MUST_USE bool slot_launch(const struct slot_site *site, struct slot *slot, struct err *err);
/* Closes the door, which ends a standby that has no replica. slots_sweep removes its files. */
void slot_free(const struct slot_site *site, struct slot *slot);

enum slot_news { SLOT_QUIET, SLOT_WAITS, SLOT_BUILT, SLOT_FAILED };
enum slot_news slot_listen(struct slot *slot, struct err *failure);

/* Whether packages have been installed, removed or rebuilt under it. */
bool slot_is_stale(const struct slot *slot);

/* Gives it the ABSENT replica at `places->stem`. Either way, the slot is then only fit to be freed.
 */
MUST_USE bool slot_hand_over(struct slot *slot, const struct replica_places *places,
                             const struct run_plan *replica, struct err *err);

/* Removes what ended standbys have left, and returns how many have not ended. */
size_t slots_sweep(const struct slot_site *site);
