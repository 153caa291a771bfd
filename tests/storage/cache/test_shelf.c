/* It runs under ThreadSanitizer too. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/rng.h"
#include "base/thread.h"
#include "storage/cache/shelf.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define BLOCK_BYTES 4000 /* with its trailer, a page */
#define ROOM 40          /* blocks */
#define READERS 6

struct origin {
    uint32_t number;
    atomic_int *fills;
    int signal_halfway; /* which it raises */
    bool is_slow, fails;
};

static void contents_of(uint32_t number, char *bytes)
{
    struct rng rng = {number};
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        bytes[i] = (char)rng_next(&rng);
}

static bool fill(void *context, struct channel to, struct err *err)
{
    const struct origin *o = context;
    char bytes[BLOCK_BYTES];
    contents_of(o->number, bytes);
    if (o->fills)
        ++*o->fills;
    if (!file_write_all(to.fd, (struct slice){bytes, BLOCK_BYTES / 2}, to.name, err))
        return false;
    if (o->signal_halfway)
        raise(o->signal_halfway);
    usleep(o->is_slow ? 50000 : 0);
    return o->fails
               ? err_set(err, ERR_UNAVAILABLE, "the store is away")
               : file_write_all(to.fd, (struct slice){bytes + BLOCK_BYTES / 2, BLOCK_BYTES / 2},
                                to.name, err);
}

static struct path key_of(uint32_t number)
{
    return path_format("block %u", number);
}

/* Returns whether it was there. Whichever it was, the bytes must be right. */
static bool read_from(struct shelf *s, struct origin origin)
{
    struct err err;
    bool was_there;
    int fd = memfd_create("copy", MFD_CLOEXEC);
    assert_ok(shelf_read(
        s, &(struct block_source){key_of(origin.number).text, BLOCK_BYTES, fill, &origin},
        (struct channel){fd, "the copy"}, &was_there, &err));
    char got[BLOCK_BYTES + 1], expected[BLOCK_BYTES];
    contents_of(origin.number, expected);
    require(pread(fd, got, sizeof got, 0) == BLOCK_BYTES &&
            memcmp(got, expected, BLOCK_BYTES) == 0);
    close(fd);
    return was_there;
}

static bool read_block(struct shelf *s, uint32_t number)
{
    return read_from(s, (struct origin){number});
}

static struct shelf *open_again(double patience_seconds)
{
    struct err err;
    struct shelf *s = shelf_open(&(struct shelf_settings){scratch_path("shelf").text,
                                                          (uint64_t)ROOM * 4096, patience_seconds},
                                 &err);
    assert_ok(s);
    return s;
}

static struct shelf *open_empty(void)
{
    scratch_remove("shelf");
    return open_again(0);
}

/* Parts too. */
static struct inventory block_files(void)
{
    struct inventory all = {0};
    struct err err;
    assert_ok(inventory_walk(&all, scratch_path("shelf/").text, &(struct walk_rules){2}, &err));
    size_t count = all.count;
    all.count = 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(path_name(all.items[i].name), "ledger") != 0)
            all.items[all.count++] = all.items[i];
    return all;
}

static size_t count_files(void)
{
    struct inventory files = block_files();
    size_t count = files.count;
    inventory_fini(&files);
    return count;
}

/* Reads blocks from `first` on, in passes of `per_pass`, and returns how many were there. */
static uint32_t epoch(struct shelf *s, uint32_t first, uint32_t count, uint32_t per_pass,
                      struct rng *shuffler)
{
    uint32_t order[8 * ROOM], hits = 0;
    for (uint32_t i = 0; i < count; i++)
        order[i] = first + i;
    if (shuffler)
        rng_shuffle(shuffler, order, count);
    for (uint32_t start = 0; start < count; start += per_pass) {
        shelf_begin_pass(s);
        for (uint32_t i = start; i < start + per_pass; i++)
            shelf_claim(s, key_of(order[i]).text);
        for (uint32_t i = start; i < start + per_pass; i++)
            hits += read_block(s, order[i]);
    }
    require(count_files() <= ROOM);
    return hits;
}

/* No policy can have more hits in an epoch than it has room, and LRU has none of a loop. */
static void an_epoch_larger_than_the_shelf_hits_as_often_as_it_can(void **state)
{
    const uint32_t sizes[] = {ROOM + 1, 2 * ROOM, 5 * ROOM};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (int way = 0; way < 3; way++) { /* in order, shuffled, and a pass for each block */
            struct shelf *s = open_empty();
            struct rng rng = {i};
            for (int n = 0; n < 4; n++)
                assert_int_equal(
                    epoch(s, 0, sizes[i], way == 2 ? 1 : sizes[i], way == 1 ? &rng : NULL),
                    n ? ROOM : 0);
            shelf_close(s);
        }
    }
}

/* `recent` is the blocks that it holds, the latest first. */
static bool lru_reads(uint32_t *recent, uint32_t number)
{
    size_t at = 0;
    while (at < ROOM - 1 && recent[at] != number)
        at++;
    bool was_there = recent[at] == number;
    memmove(recent + 1, recent, at * sizeof *recent);
    recent[0] = number;
    return was_there;
}

/* The worst case: each block has a pass to itself, and they come in a new order each time. */
static void shuffled_reads_that_announce_nothing_still_beat_lru(void **state)
{
    struct shelf *s = open_empty();
    struct rng rng = {7};
    uint32_t order[2 * ROOM], recent[ROOM] = {0}, hits = 0, lru_hits = 0;
    for (uint32_t i = 0; i < COUNT_OF(order); i++)
        order[i] = i + 1;
    for (int n = 0; n < 11; n++) {
        rng_shuffle(&rng, order, COUNT_OF(order));
        for (size_t i = 0; i < COUNT_OF(order); i++) {
            shelf_begin_pass(s);
            hits += read_block(s, order[i]);
            lru_hits += lru_reads(recent, order[i]);
        }
    }
    print_message("%u hits, of %d at best; LRU has %u\n", hits, 10 * ROOM, lru_hits);
    assert_true(hits > lru_hits);
    shelf_close(s);
}

static void a_new_working_set_gets_in_at_once_and_an_old_one_at_its_second_return(void **state)
{
    struct shelf *s = open_empty();
    for (int n = 0; n < 3; n++)
        epoch(s, 0, ROOM, ROOM, NULL);
    assert_int_equal(epoch(s, 1000, ROOM, ROOM, NULL), 0);
    assert_int_equal(epoch(s, 1000, ROOM, ROOM, NULL), ROOM);
    for (int n = 0; n < 3; n++)
        assert_int_equal(epoch(s, 0, ROOM, ROOM, NULL), n == 2 ? ROOM : 0);
    shelf_close(s);
}

static void what_has_lain_for_a_day_yields_to_anything(void **state)
{
    const int64_t hour = INT64_C(3600000000000), used = 1000 * hour;
    assert_false(shelf_may_replace((struct shelf_times){used, used + 23 * hour, used - hour}));
    assert_true(shelf_may_replace((struct shelf_times){used, used + 25 * hour, used - hour}));
}

struct reader {
    struct shelf *shelf;
    atomic_int *fills;
};

static void *read_slowly(void *argument)
{
    const struct reader *r = argument;
    for (uint32_t number = 0; number < 3; number++)
        read_from(r->shelf, (struct origin){number, r->fills, .is_slow = true});
    return NULL;
}

static void many_that_ask_together_fill_once(void **state)
{
    shelf_close(open_empty());
    atomic_int *fills =
        mmap(NULL, sizeof *fills, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < READERS; i++) {
        if (fork() == 0) {
            read_slowly(&(struct reader){open_again(0), fills});
            _exit(0);
        }
    }
    struct reader shared = {open_again(0), fills};
    pthread_t threads[READERS];
    struct err err;
    for (int i = 0; i < READERS; i++)
        assert_ok(thread_start(&threads[i], "reader", read_slowly, &shared, &err));
    for (int i = 0, status; i < READERS; i++) {
        pthread_join(threads[i], NULL);
        require(wait(&status) > 0 && status == 0);
    }
    assert_int_equal(*fills, 3);
    shelf_close(shared.shelf);
}

/* Returns once it has died or stopped, halfway through the block. */
static pid_t interrupt_filler(uint32_t number, int signal_number)
{
    pid_t child = fork();
    if (child == 0) {
        read_from(open_again(0), (struct origin){number, .signal_halfway = signal_number});
        _exit(0);
    }
    require(waitpid(child, NULL, WUNTRACED) == child);
    return child;
}

static void fillers_that_are_killed_leave_nothing_wrong_and_lose_no_room(void **state)
{
    struct shelf *s = open_empty();
    for (uint32_t number = 0; number < 5; number++)
        interrupt_filler(number, SIGKILL);
    assert_false(read_block(s, 0));
    assert_true(read_block(s, 0));
    epoch(s, 100, ROOM, ROOM, NULL);
    assert_int_equal(epoch(s, 100, ROOM, ROOM, NULL), ROOM);
    shelf_close(s);
}

static void a_frozen_filler_holds_nobody_up_for_long(void **state)
{
    shelf_close(open_empty());
    pid_t child = interrupt_filler(1, SIGSTOP);
    struct shelf *s = open_again(0.05);
    assert_false(read_block(s, 1));
    int status;
    require(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child && status == 0);
    assert_true(read_block(s, 1));
    shelf_close(s);
}

static void damage_anywhere_is_found_and_mended(void **state)
{
    struct shelf *s = open_empty();
    read_block(s, 1);
    struct inventory files = block_files();
    const struct item *file = &files.items[0];
    const uint64_t padding = 6; /* after the trailer's last word */
    for (uint64_t at = 0; at < file->size - padding; at += at < BLOCK_BYTES - 500 ? 499 : 1) {
        int fd = open(file->name, O_RDWR | O_CLOEXEC);
        char byte;
        require(pread(fd, &byte, 1, (off_t)at) == 1);
        byte ^= 0x10;
        require(at % 3 ? pwrite(fd, &byte, 1, (off_t)at) == 1 : ftruncate(fd, (off_t)at) == 0);
        close(fd);
        assert_false(read_block(s, 1));
        assert_true(read_block(s, 1));
    }
    inventory_fini(&files);

    epoch(s, 0, ROOM, ROOM, NULL);
    scratch_file("shelf/ledger", SLICE("rubbish"));
    shelf_close(s);
    s = open_again(0);
    epoch(s, 100, 2 * ROOM, 2 * ROOM, NULL);
    shelf_close(s);
}

static void a_full_disk_or_a_failed_store_leaves_no_part(void **state)
{
    struct shelf *s = open_empty();
    disk_limit(BLOCK_BYTES + 1);
    read_block(s, 1);
    bool was_there = read_block(s, 1);
    disk_unlimit();
    assert_false(was_there);

    struct err err;
    struct origin away = {2, .fails = true};
    assert_fails(shelf_read(s, &(struct block_source){"key", BLOCK_BYTES, fill, &away},
                            (struct channel){-1, "nowhere"}, &was_there, &err),
                 ERR_UNAVAILABLE, "the store is away");
    assert_int_equal(count_files(), 0);
    shelf_close(s);
}

static void it_gives_room_back(void **state)
{
    struct shelf *s = open_empty();
    epoch(s, 0, ROOM, ROOM, NULL);
    shelf_begin_pass(s);
    shelf_claim(s, key_of(0).text);
    shelf_shrink(s, (uint64_t)10 * 4096);
    assert_int_equal(count_files(), ROOM - 10);
    assert_true(read_block(s, 0));
    struct err err;
    assert_ok(shelf_clear(s, &err));
    assert_int_equal(count_files(), 0);
    shelf_close(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_larger_than_the_shelf_hits_as_often_as_it_can),
        cmocka_unit_test(shuffled_reads_that_announce_nothing_still_beat_lru),
        cmocka_unit_test(a_new_working_set_gets_in_at_once_and_an_old_one_at_its_second_return),
        cmocka_unit_test(what_has_lain_for_a_day_yields_to_anything),
        cmocka_unit_test(many_that_ask_together_fill_once),
        cmocka_unit_test(fillers_that_are_killed_leave_nothing_wrong_and_lose_no_room),
        cmocka_unit_test(a_frozen_filler_holds_nobody_up_for_long),
        cmocka_unit_test(damage_anywhere_is_found_and_mended),
        cmocka_unit_test(a_full_disk_or_a_failed_store_leaves_no_part),
        cmocka_unit_test(it_gives_room_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
