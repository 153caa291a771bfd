/* stock.h: the room on a shelf. For shelf.c alone.
 *
 * The folder holds XX/ID for each block, whose time is that of its last use, XX/ID.part while one
 * is being filled, and `ledger`. That has the count of bytes, and a table of when absent blocks
 * were last wanted. Locks on its bytes, which no death can leave behind, guard it and each fill. */
#pragma once
#include <pthread.h>

#include "storage/cache/shelf.h"

#define LEDGER "ledger"

struct stock {
    struct path folder;
    uint64_t most_bytes;
    double patience_seconds;

    pthread_mutex_t lock; /* guards the rest */
    int ledger_fd;
    bool is_jammed; /* a process has stopped with the ledger in its hands */
    int64_t pass_began;
    bool is_surveyed; /* in this pass */
    struct victim {
        uint64_t id, bytes;
        int64_t used;
    } * victims; /* the longest unused first */
    size_t victim_count, next_victim;
};

MUST_USE bool stock_init(struct stock *s, const struct shelf_settings *settings, struct err *err);
void stock_fini(struct stock *s);
void stock_begin_pass(struct stock *s);

#define PART_SUFFIX ".part"
struct path stock_path(const struct stock *s, uint64_t id, const char *suffix);
bool stock_touch(const struct stock *s, uint64_t id); /* false if it is not there */

/* A descriptor that holds the right to fill the block. Or else -1, with errno EAGAIN if another
 * has that. */
int stock_try_lock(const struct stock *s, uint64_t id);
/* With that right: its open part, with room for the bytes; or -1 if it is not to be kept. */
int stock_admit(struct stock *s, uint64_t id, uint64_t file_bytes);
void stock_remove(struct stock *s, uint64_t id, const char *suffix);

void stock_shrink(struct stock *s, uint64_t bytes);
MUST_USE bool stock_clear(struct stock *s, struct err *err);

typedef void stock_visitor(void *context, uint64_t id, bool is_part, const char *path);
void stock_visit(const struct stock *s, stock_visitor *visit, void *context);
