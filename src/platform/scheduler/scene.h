/* scene.h: all that the scheduler knows, and all that it decides.
 *
 * The caller starts from zeros and sets the members that come first in each struct. The rest are
 * worked out by one pass. Times are microseconds, from any origin. */
#pragma once
#include <stddef.h>

#include "platform/scheduler/amount.h"

#define NEVER UNLIMITED

/* A gang needs room in each of these, from the narrowest to the widest. */
enum scope { SCOPE_POOL, SCOPE_PROJECT, SCOPE_SITE, SCOPE_COUNT };

#define EACH_SCOPE(s) for (enum scope s = 0; (s) < SCOPE_COUNT; (s)++)

enum ruling {
    RULED_NOTHING,
    RULED_START,     /* or, of a reservation, that it is granted */
    RULED_EVICT,     /* of an active gang */
    RULED_DEADLOCK,  /* it must fail, for jobs that await their children hold what it needs */
    RULED_CLEARING,  /* it starts once spot jobs have left */
    RULED_NO_ROOM,   /* until others end */
    RULED_BEHIND,    /* there is room, but that is kept for what comes before it */
    RULED_SHUT_OUT,  /* there would be no room even if every job ended */
    RULED_TOO_LARGE, /* for the limit itself */
    RULED_HELD,      /* by the caller */
};

struct decision {
    enum ruling ruling;
    enum scope scope; /* these two say what it lacks, and where */
    enum dimension dimension;
};

/* Room that is kept for the first job that has to wait. */
struct promise {
    const struct gang *gang; /* NULL if there is none */
    int64_t time_us;         /* by which the timeouts of running jobs will have made room for it */
    struct amount spare;     /* what is left beside it then */
};

/* The books of one pool, one project or the site. */
struct tally {
    struct amount limit;

    struct amount claimed;  /* by reservations, idle or not, and by all but spot jobs */
    struct amount standing; /* the part of that which no job's end gives back */
    struct amount kept;     /* for replicas and reservations that wait */
    struct promise promise;

    struct amount used;                /* by every gang */
    struct amount borrowed;            /* the part of that which spot jobs have */
    struct amount leaving;             /* and the part whose gangs are being stopped */
    const struct gang *first_borrower; /* the spot job that waits for other spot jobs */
};

/* A project. Its limit is its quota. */
struct tenant {
    struct tally tally;
    double weight;
    double past_use; /* see fair_share.h; without its active gangs */

    double use;
};

/* A pool. Its limit is its maximum. */
struct reserve {
    struct tally tally;
    struct tenant *tenant;
    struct amount wanted, reserved;

    struct decision decision; /* if it wants more than is reserved */
};

struct gang {
    int64_t id; /* in order of submission */
    struct amount need;
    struct tenant *tenant;
    struct reserve *reserve; /* may be NULL */
    struct gang *parent;     /* the active gang that submitted it, or NULL */
    int depth;               /* how many submitted it in turn, active or not */
    int priority;
    bool is_service, is_spot;
    bool is_active, is_leaving;
    const char *hold;   /* why it may not start, or NULL */
    int64_t since_us;   /* when it began to wait, or to be active */
    int64_t longest_us; /* that it can be active from then or from its start, or NEVER */

    struct decision decision;
    size_t place;      /* how many waiting gangs of its sort come before it */
    bool has_turn;     /* it goes first, as it has waited longest */
    bool is_lent_room; /* it starts in its parent's room */
    bool has_child, is_stuck;
};

struct scene {
    int64_t now_us;
    int64_t patience_us;
    int64_t last_turn_us; /* when a gang that had the turn last started */
    struct tally site;
    struct tenant *tenants;
    struct reserve *reserves; /* the oldest first */
    struct gang *gangs;
    size_t tenant_count, reserve_count, gang_count;

    struct gang **queue;   /* those that wait, in order */
    struct gang **holders; /* those that are active, or are about to be */
    size_t queue_count, holder_count;
};
