/* records.h: the rows that remember things about files. See objects.h for what they mean. */
#pragma once
#include "platform/bucket/objects.h"

/* Fills in an object whose name and mark are set. A folder without a row keeps generation 0. */
void record_recall(struct txn *t, const struct bucket *bucket, struct object *object);

int64_t record_newest(struct txn *t, const struct bucket *bucket, const char *name); /* or 0 */

/* Writes the object's row, unless the bucket has gone. Returns whether it did. */
bool record_put(struct txn *t, const struct bucket *bucket, const struct object *object);

/* Removes the name's rows whose generations are from `first` to `last`. */
void record_forget(struct txn *t, const struct bucket *bucket, const char *name, int64_t first,
                   int64_t last);

/* Stores what a reader learnt, unless a writer has come in between. It needs no hold. */
void record_remember(struct txn *t, const struct bucket *bucket, const struct object *object);

/* Ends a write that nothing depends on, and which a full disk may therefore refuse. */
void records_end_optional(struct txn *t);
