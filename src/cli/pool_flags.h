/* pool_flags.h: the flags that `pools create` and `update` share, and what they ask for. */
#pragma once
#include "cli/command.h"

#define STANDBYS_NOT_GIVEN SIZE_MAX

struct pool_flags {
    size_t replicas, max_replicas; /* 0 if not given */
    size_t standbys;
    json_t *images, *preload, *data, *labels;
    bool no_wait;
};

extern const struct flag pool_size_flags[], pool_warmth_flags[];

void pool_flags_fini(struct pool_flags *f);

/* A new object of the options (control/pool/options.h) that the flags set. */
json_t *pool_flags_options(const struct pool_flags *f);

/* Sets the counts of a resource pool, which are `least` and `most` so far. A bound that is not
 * given makes way for one that is, and a fixed size stays fixed. */
MUST_USE bool pool_flags_resize(const struct pool_flags *f, size_t least, size_t most,
                                json_t *entry, struct err *err);
