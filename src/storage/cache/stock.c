#include "storage/cache/stock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"

#define MAGIC "trainyard-shelf 1"
#define PAGE_BYTES 4096
#define GHOST_SLOTS (1 << 20)
#define FOLDER_COUNT 256
#define ID_DIGITS 16
#define DEFAULT_PATIENCE_SECONDS 30
#define MOST_SPARE_BYTES (5 * GIB) /* the disk keeps a twentieth of itself free, up to this */
#define NANOSECONDS INT64_C(1000000000)
#define STALE_NS (86400 * NANOSECONDS)

struct header {
    char magic[24];
    uint64_t used_bytes;
};

struct ghost {
    uint64_t id;
    int64_t wanted;
};

bool shelf_may_replace(struct shelf_times t)
{
    return t.victim_used < t.pass_began &&
           (!t.newcomer_wanted || t.victim_used < t.newcomer_wanted ||
            t.victim_used < t.pass_began - STALE_NS);
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * NANOSECONDS + time.tv_nsec;
}

/* The kernel's own stamps are too coarse to put reads in order. */
static struct timespec now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time;
}

static uint64_t room_for(uint64_t file_bytes)
{
    return ROUND_UP(file_bytes, PAGE_BYTES);
}

static struct path folder_of(const struct stock *s, uint64_t id)
{
    return path_format("%s/%02x", s->folder.text, (unsigned)(id % FOLDER_COUNT));
}

struct path stock_path(const struct stock *s, uint64_t id, const char *suffix)
{
    return path_format("%s/%016" PRIx64 "%s", folder_of(s, id).text, id, suffix);
}

bool stock_touch(const struct stock *s, uint64_t id)
{
    struct timespec time = now();
    return utimensat(AT_FDCWD, stock_path(s, id, "").text, (struct timespec[]){time, time}, 0) == 0;
}

void stock_visit(const struct stock *s, stock_visitor *visit, void *context)
{
    for (uint64_t number = 0; number < FOLDER_COUNT; number++) {
        struct path folder = folder_of(s, number);
        DIR *listing = opendir(folder.text);
        if (!listing)
            continue;
        for (const struct dirent *entry; (entry = readdir(listing));) {
            char *rest;
            uint64_t id = strtoull(entry->d_name, &rest, 16);
            if (rest == entry->d_name + ID_DIGITS && (!*rest || strcmp(rest, PART_SUFFIX) == 0))
                visit(context, id, *rest, path_join(folder.text, entry->d_name).text);
        }
        closedir(listing);
    }
}

static int open_ledger(const struct stock *s)
{
    return open(path_join(s->folder.text, LEDGER).text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                0600);
}

static struct flock lock_of_fill(uint64_t id)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)(id >> 2) + 1, .l_len = 1};
}

int stock_try_lock(const struct stock *s, uint64_t id)
{
    int fd = open_ledger(s);
    struct flock lock = lock_of_fill(id);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool lock_ledger(const struct stock *s, short type)
{
    return fcntl(s->ledger_fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_len = 1}) == 0;
}

static off_t ghost_offset(uint64_t id)
{
    return (off_t)(PAGE_BYTES + id % GHOST_SLOTS * sizeof(struct ghost));
}

static int64_t last_wanted(const struct stock *s, uint64_t id)
{
    struct ghost g;
    return pread(s->ledger_fd, &g, sizeof g, ghost_offset(id)) == sizeof g && g.id == id ? g.wanted
                                                                                         : 0;
}

static void remember(const struct stock *s, struct ghost g)
{
    (void)!pwrite(s->ledger_fd, &g, sizeof g, ghost_offset(g.id));
}

struct survey {
    struct stock *stock;
    uint64_t used_bytes;
};

static void count_file(void *context, uint64_t id, bool is_part, const char *path)
{
    struct survey *survey = context;
    struct stock *s = survey->stock;
    struct flock fill = lock_of_fill(id);
    struct stat status;
    if (is_part && fcntl(s->ledger_fd, F_OFD_GETLK, &fill) == 0 && fill.l_type == F_UNLCK)
        unlink(path); /* its filler has died */
    if (lstat(path, &status) != 0)
        return;
    struct victim v = {id, room_for((uint64_t)status.st_size), nanoseconds(status.st_mtim)};
    survey->used_bytes += v.bytes;
    if (is_part)
        return;
    size_t count = s->victim_count++;
    if ((count & (count - 1)) == 0)
        s->victims = mem_resize(s->victims, count, 2 * count + 1, sizeof *s->victims);
    s->victims[count] = v;
}

static int by_use(const void *left, const void *right)
{
    const struct victim *a = left, *b = right;
    return (a->used > b->used) - (a->used < b->used);
}

/* Once is enough for a pass, which can displace only what is older than itself. */
static uint64_t survey(struct stock *s)
{
    struct survey found = {s};
    s->victim_count = s->next_victim = 0;
    stock_visit(s, count_file, &found);
    if (s->victim_count)
        qsort(s->victims, s->victim_count, sizeof *s->victims, by_use);
    s->is_surveyed = true;
    return found.used_bytes;
}

/* Takes both locks, or neither. */
static bool take_ledger(struct stock *s, uint64_t *used_bytes)
{
    pthread_mutex_lock(&s->lock);
    double deadline = clock_seconds() + (s->is_jammed ? 0 : s->patience_seconds);
    while ((s->is_jammed = !lock_ledger(s, F_WRLCK))) {
        if (errno != EAGAIN || clock_seconds() > deadline) {
            pthread_mutex_unlock(&s->lock);
            return false;
        }
        poll(NULL, 0, 1);
    }
    struct header h;
    bool is_sound = pread(s->ledger_fd, &h, sizeof h, 0) == sizeof h &&
                    memcmp(h.magic, MAGIC, sizeof MAGIC) == 0;
    *used_bytes = is_sound ? h.used_bytes : survey(s);
    return true;
}

static bool write_count(const struct stock *s, uint64_t used_bytes)
{
    struct header h = {MAGIC, used_bytes};
    return pwrite(s->ledger_fd, &h, sizeof h, 0) == sizeof h;
}

static void return_ledger(struct stock *s, uint64_t used_bytes)
{
    write_count(s, used_bytes);
    lock_ledger(s, F_UNLCK);
    pthread_mutex_unlock(&s->lock);
}

/* Returns whether the count has come down to `goal`. */
static bool evict(struct stock *s, uint64_t *used_bytes, uint64_t goal, int64_t newcomer_wanted)
{
    for (; *used_bytes > goal && s->next_victim < s->victim_count; s->next_victim++) {
        const struct victim *v = &s->victims[s->next_victim];
        struct path path = stock_path(s, v->id, "");
        struct stat status;
        if (lstat(path.text, &status) != 0 || nanoseconds(status.st_mtim) != v->used)
            continue;
        if (!shelf_may_replace((struct shelf_times){v->used, s->pass_began, newcomer_wanted}))
            break;
        if (unlink(path.text) == 0) {
            *used_bytes -= MIN(v->bytes, *used_bytes);
            remember(s, (struct ghost){v->id, v->used});
        }
    }
    return *used_bytes <= goal;
}

/* The limit, or less if others have filled the disk. */
static uint64_t allowance(const struct stock *s, uint64_t used_bytes)
{
    struct statvfs disk;
    if (fstatvfs(s->ledger_fd, &disk) != 0)
        return s->most_bytes;
    uint64_t spare = MIN(disk.f_blocks * disk.f_frsize / 20, MOST_SPARE_BYTES);
    uint64_t reach = used_bytes + disk.f_bavail * disk.f_frsize;
    return MIN(s->most_bytes, reach - MIN(spare, reach));
}

static bool make_room(struct stock *s, uint64_t *used_bytes, uint64_t id, uint64_t bytes)
{
    if (*used_bytes + bytes > allowance(s, *used_bytes) && !s->is_surveyed)
        *used_bytes = survey(s);
    uint64_t most = allowance(s, *used_bytes);
    return bytes <= most && evict(s, used_bytes, most - bytes, last_wanted(s, id));
}

static int create_part(const struct stock *s, uint64_t id, uint64_t file_bytes)
{
    struct path path = stock_path(s, id, PART_SUFFIX);
    mkdir(folder_of(s, id).text, 0700);
    int fd = open(path.text, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fallocate(fd, 0, 0, (off_t)file_bytes) == 0 ||
        (errno == EOPNOTSUPP && ftruncate(fd, (off_t)file_bytes) == 0))
        return fd;
    close(fd);
    unlink(path.text);
    return -1;
}

int stock_admit(struct stock *s, uint64_t id, uint64_t file_bytes)
{
    uint64_t used_bytes, bytes = room_for(file_bytes);
    if (!take_ledger(s, &used_bytes))
        return -1;
    int fd = make_room(s, &used_bytes, id, bytes) && write_count(s, used_bytes + bytes)
                 ? create_part(s, id, file_bytes)
                 : -1;
    if (fd < 0)
        remember(s, (struct ghost){id, nanoseconds(now())});
    return_ledger(s, fd < 0 ? used_bytes : used_bytes + bytes);
    return fd;
}

void stock_remove(struct stock *s, uint64_t id, const char *suffix)
{
    uint64_t used_bytes;
    bool has_ledger = take_ledger(s, &used_bytes);
    struct path path = stock_path(s, id, suffix);
    struct stat status;
    bool was_there = lstat(path.text, &status) == 0 && unlink(path.text) == 0;
    if (has_ledger)
        return_ledger(s, used_bytes -
                             (was_there ? MIN(room_for((uint64_t)status.st_size), used_bytes) : 0));
}

void stock_shrink(struct stock *s, uint64_t bytes)
{
    uint64_t used_bytes;
    if (!take_ledger(s, &used_bytes))
        return;
    used_bytes = survey(s);
    evict(s, &used_bytes, used_bytes - MIN(bytes, used_bytes), 0);
    return_ledger(s, used_bytes);
}

static void remove_block(void *context, uint64_t id, bool is_part, const char *path)
{
    if (!is_part && unlink(path) != 0 && errno != ENOENT)
        err_format_errno(context, "cannot remove %s", path);
}

bool stock_clear(struct stock *s, struct err *err)
{
    uint64_t used_bytes;
    if (!take_ledger(s, &used_bytes))
        return err_set(err, ERR_UNAVAILABLE, "another process holds the cache in %s",
                       s->folder.text);
    err->code = 0;
    stock_visit(s, remove_block, err);
    (void)!ftruncate(s->ledger_fd, PAGE_BYTES);
    return_ledger(s, survey(s));
    return !err->code;
}

void stock_begin_pass(struct stock *s)
{
    pthread_mutex_lock(&s->lock);
    s->pass_began = nanoseconds(now());
    s->is_surveyed = false;
    pthread_mutex_unlock(&s->lock);
}

/* Whoever can write there decides what is read from it. */
static bool make_private_folder(const char *path, struct err *err)
{
    struct stat status;
    if (!folder_create(path, err))
        return false;
    if (stat(path, &status) != 0 || status.st_uid != geteuid())
        return err_set(err, ERR_PERMISSION_DENIED, "%s belongs to another user", path);
    return !(status.st_mode & 077) || chmod(path, 0700) == 0 ||
           err_system(err, "cannot protect %s", path);
}

bool stock_init(struct stock *s, const struct shelf_settings *settings, struct err *err)
{
    *s = (struct stock){path_format("%s", settings->folder), settings->most_bytes,
                        settings->patience_seconds, PTHREAD_MUTEX_INITIALIZER, .ledger_fd = -1};
    if (s->patience_seconds <= 0)
        s->patience_seconds = DEFAULT_PATIENCE_SECONDS;
    struct statvfs disk;
    if (!make_private_folder(s->folder.text, err))
        return false;
    if ((s->ledger_fd = open_ledger(s)) < 0 || fstatvfs(s->ledger_fd, &disk) != 0)
        return err_system(err, "cannot open %s/" LEDGER, s->folder.text);
    if (!s->most_bytes)
        s->most_bytes = disk.f_blocks * disk.f_frsize / 10;
    stock_begin_pass(s);
    return true;
}

void stock_fini(struct stock *s)
{
    if (s->ledger_fd >= 0)
        close(s->ledger_fd);
    free(s->victims);
}
