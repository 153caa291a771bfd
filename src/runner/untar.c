#include "runner/untar.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

#define BLOCK 512
#define CHUNK_BYTES (64 * KIB) /* also the most that an extended header may take */

struct header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], type, link[100];
    char magic[6], version[2], user_name[32], group_name[32], major[8], minor[8], prefix[155],
        padding[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

struct unpacker {
    int archive, top;
    struct untar_limits limits, used;
    struct path name, link; /* of the next member, where an extended header has given them */
    char chunk[CHUNK_BYTES];
};

static bool damaged(struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT,
                   "it is not a tar archive, or is damaged or cut short");
}

static bool read_exactly(struct unpacker *u, void *bytes, size_t size, struct err *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(u->archive, (char *)bytes + done, size - done));
        if (got <= 0)
            return got == 0 ? damaged(err) : err_system(err, "cannot read it");
        done += (size_t)got;
    }
    return true;
}

static uint64_t octal(const char *field, size_t size)
{
    if (field[0] & 0x80)
        return UINT64_MAX; /* binary, for a number that is beyond our limits anyway */
    uint64_t value = 0;
    struct slice digits = slice_trim((struct slice){field, size});
    for (size_t i = 0; i < digits.size && digits.data[i] >= '0' && digits.data[i] <= '7'; i++)
        value = value * 8 + (uint64_t)(digits.data[i] - '0');
    return value;
}

static uint64_t sum_of(const void *bytes, size_t size)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += ((const unsigned char *)bytes)[i];
    return sum;
}

static bool is_sound(const struct header *h)
{
    return octal(h->checksum, sizeof h->checksum) ==
           sum_of(h, BLOCK) - sum_of(h->checksum, sizeof h->checksum) + ' ' * sizeof h->checksum;
}

/* Copies a member's contents to `fd`, or passes over them if that is -1. */
static bool copy_contents(struct unpacker *u, uint64_t size, int fd, struct err *err)
{
    for (size_t part; size; size -= part) {
        part = MIN(size, CHUNK_BYTES);
        if (!read_exactly(u, u->chunk, ROUND_UP(part, BLOCK), err) ||
            (fd >= 0 && !file_write_all(fd, (struct slice){u->chunk, part}, u->name.text, err)))
            return false;
    }
    return true;
}

static struct path path_of(const char *field, size_t size)
{
    return path_format("%.*s", (int)size, field);
}

/* Each record is "LENGTH KEY=VALUE\n". */
static bool take_pax_records(struct unpacker *u, struct slice rest, struct err *err)
{
    while (rest.size) {
        size_t length = 0, i = 0;
        for (; i < rest.size && i < 6 && rest.data[i] >= '0' && rest.data[i] <= '9'; i++)
            length = length * 10 + (size_t)(rest.data[i] - '0');
        if (length < i + 2 || length > rest.size)
            return damaged(err);
        struct slice record = slice_between(rest.data + i + 1, rest.data + length - 1);
        if (slice_take_prefix(&record, SLICE("path=")))
            u->name = path_of(record.data, record.size);
        else if (slice_take_prefix(&record, SLICE("linkpath=")))
            u->link = path_of(record.data, record.size);
        else if (slice_starts_with(record, SLICE("GNU.sparse.")))
            return err_set(err, ERR_INVALID_ARGUMENT, "it holds a sparse file");
        rest = slice_from(rest, length);
    }
    return true;
}

static bool take_extension(struct unpacker *u, char type, uint64_t size, struct err *err)
{
    if (size > CHUNK_BYTES)
        return damaged(err);
    if (!copy_contents(u, size, -1, err))
        return false;
    if (type == 'L' || type == 'K')
        *(type == 'L' ? &u->name : &u->link) = path_of(u->chunk, size);
    return type != 'x' || take_pax_records(u, (struct slice){u->chunk, size}, err);
}

/* A member's place: an open folder beneath the top, and a name in it. */
struct place {
    int folder;
    size_t depth;
    struct path name; /* empty for the top itself */
};

static bool descend(struct unpacker *u, struct place *place, struct err *err)
{
    u->used.members += mkdirat(place->folder, place->name.text, 0755) == 0;
    int inner =
        openat(place->folder, place->name.text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return errno == ENOTDIR
                   ? err_set(err, ERR_INVALID_ARGUMENT, "it lies under a link or a file")
                   : err_system(err, "cannot make its folder");
    close(place->folder);
    place->folder = inner;
    place->depth++;
    return true;
}

/* Makes the folders on the way. The caller closes `place->folder` even after a failure. */
static bool find_place(struct unpacker *u, const char *path, struct place *place, struct err *err)
{
    *place = (struct place){.folder = fcntl(u->top, F_DUPFD_CLOEXEC, 0)};
    if (strlen(path) >= PATH_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, "its name is too long");
    for (struct slice rest = slice_of(path); rest.size;) {
        struct slice part = slice_take_until(&rest, '/');
        if (*path == '/' || slice_equal(part, SLICE("..")))
            return err_set(err, ERR_INVALID_ARGUMENT, "it leads outside the folder");
        if (!part.size || slice_equal(part, SLICE(".")))
            continue;
        if (*place->name.text && !descend(u, place, err))
            return false;
        place->name = path_of(part.data, part.size);
    }
    return true;
}

/* After a name, which may itself be a link, there is no telling where ".." leads. */
static bool stays_inside(const char *target, size_t depth)
{
    for (struct slice rest = slice_of(target); rest.size;) {
        struct slice part = slice_take_until(&rest, '/');
        if (slice_equal(part, SLICE(".."))) {
            if (depth-- == 0)
                return false;
        } else if (part.size && !slice_equal(part, SLICE("."))) {
            depth = 0;
        }
    }
    return *target != '/';
}

static bool make_hard_link(struct unpacker *u, const struct place *at, struct err *err)
{
    struct place old;
    struct stat status;
    bool ok = find_place(u, u->link.text, &old, err);
    /* A symbolic link would mean something else in its new place. */
    if (ok && (fstatat(old.folder, old.name.text, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
               !S_ISREG(status.st_mode)))
        ok = err_set(err, ERR_INVALID_ARGUMENT, "it is a hard link to no file of the archive");
    ok = ok && (linkat(old.folder, old.name.text, at->folder, at->name.text, 0) == 0 ||
                err_system(err, "cannot make it"));
    close(old.folder);
    return ok;
}

static bool make_file(struct unpacker *u, const struct header *h, const struct place *at,
                      struct err *err)
{
    mode_t mode = octal(h->mode, sizeof h->mode) & S_IXUSR ? 0755 : 0644;
    int fd = openat(at->folder, at->name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return err_system(err, "cannot make it");
    bool ok = copy_contents(u, octal(h->size, sizeof h->size), fd, err);
    futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {(time_t)octal(h->time, sizeof h->time), 0}});
    close(fd);
    return ok;
}

static bool make_member(struct unpacker *u, const struct header *h, const struct place *at,
                        struct err *err)
{
    if (h->type == '5')
        return !*at->name.text || mkdirat(at->folder, at->name.text, 0755) == 0 ||
               errno == EEXIST || err_system(err, "cannot make it");
    unlinkat(at->folder, at->name.text, 0); /* a later member replaces an earlier one */
    if (h->type == '0' || h->type == '\0' || h->type == '7')
        return make_file(u, h, at, err);
    if (h->type == '1')
        return make_hard_link(u, at, err);
    if (h->type != '2')
        return err_set(err, ERR_INVALID_ARGUMENT, "it is not a file, a folder or a link");
    if (!stays_inside(u->link.text, at->depth))
        return err_set(err, ERR_INVALID_ARGUMENT, "it is a link that leads outside the folder");
    return symlinkat(u->link.text, at->folder, at->name.text) == 0 ||
           err_system(err, "cannot make it");
}

static bool take_member(struct unpacker *u, const struct header *h, struct err *err)
{
    bool has_prefix = memcmp(h->magic, "ustar", sizeof h->magic) == 0 && *h->prefix;
    if (!*u->name.text)
        u->name = has_prefix ? path_format("%.155s/%.100s", h->prefix, h->name)
                             : path_of(h->name, sizeof h->name);
    if (!*u->link.text)
        u->link = path_of(h->link, sizeof h->link);
    struct place at;
    bool ok = (find_place(u, u->name.text, &at, err) && make_member(u, h, &at, err)) ||
              err_wrap(err, "member \"%.200s\"", u->name.text);
    close(at.folder);
    *u->name.text = *u->link.text = '\0';
    return ok;
}

static bool take_all(struct unpacker *u, struct err *err)
{
    for (struct header h; read_exactly(u, &h, sizeof h, err);) {
        if (sum_of(&h, BLOCK) == 0)
            return true;
        if (!is_sound(&h))
            return damaged(err);
        uint64_t size = octal(h.size, sizeof h.size);
        bool is_extension = h.type && strchr("xgLK", h.type);
        if (size > u->limits.bytes - u->used.bytes ||
            (is_extension && size + BLOCK > u->limits.bytes - u->used.bytes))
            return err_set(err, ERR_RESOURCE_EXHAUSTED, "it holds more than %" PRIu64 " bytes",
                           u->limits.bytes);
        u->used.bytes += size + (is_extension ? BLOCK : 0);
        if (!is_extension && ++u->used.members > u->limits.members)
            return err_set(err, ERR_RESOURCE_EXHAUSTED, "it holds more than %" PRIu64 " members",
                           u->limits.members);
        if (!(is_extension ? take_extension(u, h.type, size, err) : take_member(u, &h, err)))
            return false;
    }
    return false;
}

bool untar(int archive_fd, const char *folder, struct untar_limits limits, struct err *err)
{
    struct unpacker u = {archive_fd, open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC), limits};
    if (u.top < 0)
        return err_system(err, "cannot open %s", folder);
    bool ok = take_all(&u, err);
    close(u.top);
    return ok;
}

/* gzip checks its sum only at its end, which comes after the archive's padding. */
static bool pass_padding(int fd, struct err *err)
{
    char padding[16 * KIB];
    for (size_t total = 0; total < 16 * MIB; total += sizeof padding)
        if (read(fd, padding, sizeof padding) <= 0)
            return true;
    return damaged(err);
}

bool untar_gzip(const char *archive, const char *folder, struct err *err)
{
    int output[2];
    if (access(archive, R_OK) != 0 || pipe2(output, O_CLOEXEC) != 0)
        return err_system(err, "cannot read it");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, archive, O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    pid_t gzip;
    errno = posix_spawnp(&gzip, "gzip", &actions, NULL, (char *[]){"gzip", "-dcf", NULL},
                         (char *[]){NULL});
    bool is_running = errno == 0 || err_system(err, "cannot run gzip");
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    bool ok =
        is_running && untar(output[0], folder, UNTAR_LIMITS, err) && pass_padding(output[0], err);
    close(output[0]);
    int status = 0;
    if (is_running)
        waitpid(gzip, &status, 0);
    return ok && (status == 0 || damaged(err));
}
