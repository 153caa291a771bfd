#include "storage/cache/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/stop.h"
#include "storage/cache/block_file.h"
#include "storage/cache/stock.h"

#define PAUSE_MS 10

struct shelf {
    struct stock stock;
};

struct shelf *shelf_open(const struct shelf_settings *settings, struct err *err)
{
    struct shelf *s = NEW(struct shelf);
    if (stock_init(&s->stock, settings, err))
        return s;
    shelf_close(s);
    return NULL;
}

void shelf_close(struct shelf *s)
{
    if (s)
        stock_fini(&s->stock);
    free(s);
}

bool shelf_is_in(const char *folder)
{
    return file_exists(path_join(folder, LEDGER).text);
}

uint64_t shelf_most_bytes(const struct shelf *s)
{
    return s->stock.most_bytes;
}

/* Two keys with one id only displace each other, as a block's file holds its whole key. */
static uint64_t id_of(const char *key)
{
    return checksum_of(key, strlen(key));
}

void shelf_begin_pass(struct shelf *s)
{
    stock_begin_pass(&s->stock);
}

bool shelf_claim(struct shelf *s, const char *key)
{
    return stock_touch(&s->stock, id_of(key));
}

void shelf_drop(struct shelf *s, const char *key)
{
    stock_remove(&s->stock, id_of(key), "");
}

void shelf_shrink(struct shelf *s, uint64_t bytes)
{
    stock_shrink(&s->stock, bytes);
}

bool shelf_clear(struct shelf *s, struct err *err)
{
    return stock_clear(&s->stock, err);
}

/* Its checked file, or -1. */
static int open_block(struct shelf *s, const struct block_source *block)
{
    uint64_t id = id_of(block->key);
    int fd = open(stock_path(&s->stock, id, "").text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    stock_touch(&s->stock, id);
    if (block_file_is_sound(fd, block->key, block->size))
        return fd;
    close(fd);
    stock_remove(&s->stock, id, "");
    return -1;
}

/* The right to fill the block; or -1, if whoever has that has stopped moving. */
static int await_turn(const struct shelf *s, uint64_t id)
{
    struct timespec seen = {0};
    for (double moved = clock_seconds();; poll(NULL, 0, PAUSE_MS)) {
        int fd = stock_try_lock(&s->stock, id);
        if (fd >= 0 || errno != EAGAIN)
            return fd;
        struct stat part;
        if (stat(stock_path(&s->stock, id, PART_SUFFIX).text, &part) == 0 &&
            (part.st_mtim.tv_sec != seen.tv_sec || part.st_mtim.tv_nsec != seen.tv_nsec)) {
            seen = part.st_mtim;
            moved = clock_seconds();
        }
        if (clock_seconds() > moved + s->stock.patience_seconds || stop_requested())
            return -1;
    }
}

/* Leaves `*fd` -1 if the block is not to be kept. */
static bool fill(struct shelf *s, const struct block_source *block, int *fd, struct err *err)
{
    uint64_t id = id_of(block->key);
    if ((*fd = stock_admit(&s->stock, id, block_file_size(block->key, block->size))) < 0)
        return true;
    struct path part = stock_path(&s->stock, id, PART_SUFFIX);
    bool ok = block->fill(block->context, (struct channel){*fd, part.text}, err);
    if (ok && block_file_seal(*fd, block->key, block->size) &&
        rename(part.text, stock_path(&s->stock, id, "").text) == 0) {
        stock_touch(&s->stock, id);
        return true;
    }
    stock_remove(&s->stock, id, PART_SUFFIX);
    if (ok)
        return true;
    close(*fd);
    *fd = -1;
    return strstr(err->message, part.text) != NULL; /* the fault is our disk's */
}

bool shelf_read(struct shelf *s, const struct block_source *block, struct channel to,
                bool *was_there, struct err *err)
{
    int fd = open_block(s, block), turn = -1;
    if (fd < 0 && strlen(block->key) <= SHELF_KEY_MAX_BYTES) {
        turn = await_turn(s, id_of(block->key));
        fd = open_block(s, block);
    }
    *was_there = fd >= 0;
    bool ok = *was_there || turn < 0 || fill(s, block, &fd, err);
    if (turn >= 0)
        close(turn);
    if (fd < 0)
        return ok && block->fill(block->context, to, err);
    ok = block_file_copy(fd, block->size, to, err);
    close(fd);
    return ok;
}

struct visit {
    void (*visit)(void *context, const char *key, uint64_t size);
    void *context;
};

static void describe(void *context, uint64_t id, bool is_part, const char *path)
{
    const struct visit *v = context;
    int fd = is_part ? -1 : open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    char key[SHELF_KEY_MAX_BYTES + 1];
    uint64_t size;
    if (block_file_describe(fd, key, &size))
        v->visit(v->context, key, size);
    close(fd);
}

void shelf_visit(struct shelf *s, void (*visit)(void *context, const char *key, uint64_t size),
                 void *context)
{
    stock_visit(&s->stock, describe, &(struct visit){visit, context});
}
