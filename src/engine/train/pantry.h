/* pantry.h: prepared data that outlasts a run, so that the next with the same data and the same
 * data settings skips the three passes over it.
 *
 * The pantry is a folder with one shelf for each key, which many processes share. A shelf is locked
 * only while it is checked or filled: shards that are mapped outlive their files. It keeps the
 * PANTRY_SHELVES that were used last. */
#pragma once
#include "engine/data/dataset.h"

#define PANTRY_SHELVES 8

struct shelf {
    struct path folder;
    int lock_fd;
};

/* Waits while another process fills that shelf. Fails if the pantry cannot be used, and with
 * CANCELLED after a signal. Release the shelf only after a success. */
MUST_USE bool pantry_hold(const char *pantry, uint64_t key, struct shelf *shelf, struct err *err);
void pantry_release(struct shelf *shelf);
