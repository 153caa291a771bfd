/* transfer.h: copying one file into a store, out of one, or between two. "-" is standard input or
 * output. A copy takes its name only once it is whole and checked. */
#pragma once
#include "storage/store.h"

/* Makes the folders that `to` needs. */
MUST_USE bool transfer(const struct store *s, const struct item *from, const char *to,
                       struct err *err);

typedef bool transfer_step(void *context, const struct store *s, size_t index, struct err *err);

/* Takes the step for each item, until one fails. A far store is slow to answer, so small items go
 * several at a time, on threads, unless the store has Trainyard's server with its one client. */
MUST_USE bool transfer_each(const struct store *s, const struct inventory *items,
                            transfer_step *step, void *context, struct err *err);

/* The name, in `folder`, for something that is called `relative` in another. In a local folder it
 * fails if the name, which may come from a server, would lead out of it, by itself or by a link. */
MUST_USE bool transfer_destination(const char *folder, const char *relative, struct path *to,
                                   struct err *err);

/* Whether they are known to hold the same bytes: an object without a checksum counts as different.
 * It fills in the checksums that it learns. `b` may be NULL. */
MUST_USE bool transfer_compare(const struct store *s, struct item *a, struct item *b, bool *is_same,
                               struct err *err);

/* Fills in a local file's checksum. */
MUST_USE bool transfer_checksum(struct item *file, struct err *err);
