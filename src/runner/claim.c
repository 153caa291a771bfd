#include "runner/claim.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/timestamp.h"

#define FORMAT "trainyard-run 1"

struct claim_record {
    char format[sizeof FORMAT];
    int64_t start_time_us, end_time_us;
    uint32_t phase, end;
    int32_t code;
    char detail[468];
};
static_assert(sizeof(struct claim_record) == 512, "one sector");

static struct flock whole_file(void)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET};
}

static bool read_record(int fd, struct claim_record *record)
{
    *record = (struct claim_record){0};
    return pread(fd, record, sizeof *record, 0) >= 0;
}

bool claim_write(int fd, const struct replica_status *status, struct err *err)
{
    struct claim_record record = {FORMAT,        status->start_time_us, status->end_time_us,
                                  status->phase, status->end,           status->code};
    memcpy(record.detail, status->detail, strnlen(status->detail, sizeof record.detail - 1));
    errno = ENOSPC; /* what a short write means */
    return pwrite(fd, &record, sizeof record, 0) == sizeof record ||
           err_system(err, "cannot record the replica's status");
}

bool claim_take(const char *path, int *fd, struct err *err)
{
    *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*fd < 0)
        return err_system(err, "cannot open %s", path);
    struct flock lock = whole_file();
    struct claim_record record;
    bool ok = true;
    if (fcntl(*fd, F_OFD_SETLK, &lock) != 0)
        ok = errno == EAGAIN || errno == EACCES || err_system(err, "cannot lock %s", path);
    else if (!read_record(*fd, &record))
        ok = err_system(err, "cannot read %s", path);
    else if (record.phase == REPLICA_ABSENT &&
             (ok = claim_write(*fd, &(struct replica_status){0}, err)))
        return true;
    close(*fd);
    *fd = -1;
    return ok;
}

static void set_lost(int fd, const char *why, struct replica_status *status)
{
    struct stat file;
    status->phase = REPLICA_ENDED;
    status->end = END_LOST;
    /* The last that is known of it, so that each reading gives the same answer. */
    status->end_time_us =
        fstat(fd, &file) == 0 ? file.st_mtim.tv_sec * SECOND_US + file.st_mtim.tv_nsec / 1000 : 0;
    status->end_time_us = MAX(status->end_time_us, status->start_time_us);
    snprintf(status->detail, sizeof status->detail, "%s", why);
}

static bool read_status(int fd, struct replica_status *status)
{
    /* The lock comes first, since the record of a free file is final. A record is taken only when
     * two readings agree, because reading is not atomic with writing. */
    struct flock lock = whole_file();
    struct claim_record record, again;
    if (fcntl(fd, F_OFD_GETLK, &lock) != 0)
        return false;
    do {
        if (!read_record(fd, &record) || !read_record(fd, &again))
            return false;
    } while (memcmp(&record, &again, sizeof record) != 0);

    bool is_held = lock.l_type != F_UNLCK;
    bool is_sound = memcmp(record.format, FORMAT, sizeof FORMAT) == 0 &&
                    record.phase <= REPLICA_ENDED && record.end <= END_LOST;
    if (record.phase != REPLICA_ABSENT && is_sound) {
        *status = (struct replica_status){record.phase, record.end, record.code,
                                          record.start_time_us, record.end_time_us};
        memcpy(status->detail, record.detail, sizeof record.detail);
        if (!is_held && status->phase != REPLICA_ENDED)
            set_lost(fd, "its runner was killed, or the machine restarted", status);
    } else if (is_held) {
        status->phase = REPLICA_PREPARING;
    } else if (record.phase != REPLICA_ABSENT) {
        set_lost(fd, "its status file is damaged, or from another release", status);
    }
    return true;
}

bool claim_read(const char *path, struct replica_status *status, struct err *err)
{
    *status = (struct replica_status){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || err_system(err, "cannot open %s", path);
    bool ok = read_status(fd, status) || err_system(err, "cannot read %s", path);
    close(fd);
    return ok;
}
