/* delegation.h: where this process may make cgroups for its replicas.
 *
 * They go beneath the server's own, so that whatever limits the server limits its jobs too. Under
 * version 2, a group that hands controllers to its children may hold no process itself, so the
 * server first moves into a child named SERVER_CGROUP. That needs it to be alone in its group. */
#pragma once
#include "base/arena.h"
#include "base/err.h"

#define SERVER_CGROUP "trainyard-server"

struct cgroup_parent {
    const char *folder; /* NULL if this limit cannot be enforced */
    struct err why_not;
};

struct delegation {
    unsigned version;
    struct cgroup_parent cpu, memory;
};

/* `process` is /proc/self, or a folder with such `cgroup` and `mountinfo` files. Unless
 * `may_change`, it only foresees what it would do. */
struct delegation delegation_take(struct arena *arena, const char *process, bool may_change);
