/* shelf.h: checksummed blocks of bytes on a local disk, which any number of processes share.
 *
 * Invariants:
 *  1. A block takes its name only once it is whole, and is checked at every read. So neither a kill
 *     nor a power cut can make a read wrong, and nothing is ever synced.
 *  2. Room is counted before it is taken, and after it is given back. So a kill leaves the count
 *     too high, never too low, and it is taken afresh whenever the shelf seems full.
 *  3. Of those who miss a block together one fills it, and the others wait while that one moves.
 *  4. No fault of the shelf fails a read. The bytes then go straight to the reader.
 *
 * Reads come in passes, such as a job's over its inputs. See shelf_may_replace for what stays.
 *
 * Threads: any number may read at once. */
#pragma once
#include "storage/store.h"

#define SHELF_KEY_MAX_BYTES (8 * KIB)

struct shelf;

struct shelf_settings {
    const char *folder;      /* made if need be, for its owner alone */
    uint64_t most_bytes;     /* 0 means a tenth of its disk */
    double patience_seconds; /* with another process that does not move; 0 means 30 */
};

MUST_USE struct shelf *shelf_open(const struct shelf_settings *settings, struct err *err);
void shelf_close(struct shelf *s); /* accepts NULL */
bool shelf_is_in(const char *folder);
uint64_t shelf_most_bytes(const struct shelf *s);

/* Opening begins one too. */
void shelf_begin_pass(struct shelf *s);
/* Says that this pass will read the block. Returns whether it is there. */
bool shelf_claim(struct shelf *s, const char *key);

struct block_source {
    const char *key;
    uint64_t size;
    bool (*fill)(void *context, struct channel to, struct err *err); /* writes all of it */
    void *context;
};

/* Writes the block at the file's offset. */
MUST_USE bool shelf_read(struct shelf *s, const struct block_source *block, struct channel to,
                         bool *was_there, struct err *err);
void shelf_drop(struct shelf *s, const char *key);

/* Gives that much back to the disk, or all there is, but nothing of this pass's. */
void shelf_shrink(struct shelf *s, uint64_t bytes);
MUST_USE bool shelf_clear(struct shelf *s, struct err *err);
void shelf_visit(struct shelf *s, void (*visit)(void *context, const char *key, uint64_t size),
                 void *context);

/* In nanoseconds. */
struct shelf_times {
    int64_t victim_used, pass_began;
    int64_t newcomer_wanted; /* before this time; 0 if that is not known */
};

/* Whether the block that has lain unused the longest must make way for a new one.
 *
 * Plain LRU keeps nothing of a loop that is larger than the cache. So, as in LIRS (Jiang and Zhang,
 * 2002), a block that comes round again displaces only one that has not been used meanwhile; and a
 * pass never displaces its own. A loop then keeps a fixed part of itself, which is the best that
 * can be done, and data that has not been seen before still gets in at once. */
bool shelf_may_replace(struct shelf_times times);
