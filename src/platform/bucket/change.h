/* change.h: on what terms something is read or changed, and who answers for a change. */
#pragma once
#include "platform/db/db.h"

/* The two ways in which conditions fail. The second is for those that say "not", and is how a
 * cache learns that its copy is still good. */
#define ERR_CONDITION_FAILED ERR_ABORTED
#define ERR_NOT_MODIFIED ERR_CANCELLED

struct condition {
    bool is_set;
    int64_t value;
};

/* Zeroed, they ask for nothing. */
struct conditions {
    struct condition generation;                             /* any other counts as absent */
    struct condition generation_match, generation_not_match; /* 0 stands for no object */
    struct condition metageneration_match, metageneration_not_match;
    const char *etag_match, *etag_none_match; /* lists, as in HTTP's headers */
};

/* The generation of what does not exist is 0. */
struct revision {
    int64_t generation, metageneration;
};

struct etag {
    char text[40];
};

struct etag revision_etag(struct revision revision);

/* `what` names the thing in the message. */
MUST_USE bool conditions_check(const struct conditions *conditions, struct revision revision,
                               const char *what, struct err *err);

struct change {
    struct conditions conditions;
    /* Asked before an object is replaced, with no transaction open. If NULL, it may be. */
    bool (*may_replace)(void *context, struct err *err);
    /* Ends the transaction that decides the change, in place of db_end. May be NULL. */
    bool (*commit)(void *context, struct txn *t, bool ok, struct err *err);
    void *context;
};

MUST_USE static inline bool change_commit(const struct change *change, struct txn *t, bool ok,
                                          struct err *err)
{
    return change->commit ? change->commit(change->context, t, ok, err) : db_end(t, ok, err);
}
