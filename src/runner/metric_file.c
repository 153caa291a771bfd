#include "runner/metric_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "runner/report.h"

#define WINDOW_BYTES MIB /* the end of a longer file */

void metric_file_init(struct metric_file *f, const char *path)
{
    *f = (struct metric_file){path, inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                              BUF_WITH_LIMIT(2 * WINDOW_BYTES), BUF_WITH_LIMIT(2 * WINDOW_BYTES)};
    struct path folder = path_format("%.*s.", (int)(path_name(path) - path), path);
    struct err left_to_the_job;
    if (folder_create(folder.text, &left_to_the_job))
        inotify_add_watch(f->changes_fd, folder.text, IN_CLOSE_WRITE | IN_MOVED_TO);
}

void metric_file_fini(struct metric_file *f)
{
    if (f->changes_fd >= 0)
        close(f->changes_fd);
    buf_fini(&f->seen);
    buf_fini(&f->now);
}

/* Wherever `now` begins within `seen`, the two must agree for as long as both go on. If `now` ends
 * first, it was caught while it was being written again. */
struct slice metric_file_news(struct slice seen, struct slice now)
{
    for (; seen.size; slice_take_until(&seen, '\n')) {
        size_t common = MIN(seen.size, now.size);
        if (slice_starts_with(seen, (struct slice){now.data, common}))
            return slice_from(now, common);
    }
    return now;
}

static bool is_unchanged(int fd, const struct stat *before)
{
    struct stat now;
    return fstat(fd, &now) == 0 && now.st_size == before->st_size &&
           memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) == 0;
}

/* Gives nothing of a file that changed meanwhile, as that may be parts of two. */
static void read_window(int fd, struct buf *out)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    size_t size = MIN((size_t)status.st_size, WINDOW_BYTES);
    char *room = buf_reserve(out, size);
    if (!room || pread(fd, room, size, status.st_size - (off_t)size) != (ssize_t)size ||
        !is_unchanged(fd, &status))
        return;
    out->size = size;
    struct slice rest = buf_slice(out);
    slice_take_until(&rest, '\n');
    if (size < (size_t)status.st_size)
        buf_drop_front(out, size - rest.size);
}

static void read_lines(struct metric_file *f, bool is_last_look)
{
    buf_clear(&f->now);
    int fd = open(f->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return;
    read_window(fd, &f->now);
    close(fd);
    if (is_last_look && f->now.size && f->now.data[f->now.size - 1] != '\n')
        buf_add_char(&f->now, '\n');
    while (f->now.size && f->now.data[f->now.size - 1] != '\n')
        f->now.size--;
}

static void relay_line(struct metric_file *f, struct slice line)
{
    char text[sizeof METRIC_LINE_MARK + METRIC_LINE_MAX_BYTES];
    if (line.size <= METRIC_LINE_MAX_BYTES) {
        snprintf(text, sizeof text, METRIC_LINE_MARK "%.*s", (int)line.size, line.data);
        report_send(REPORT_NOTICE, slice_of(text));
    } else if (!f->has_warned) {
        f->has_warned = true;
        report_text(REPORT_WARNING, "Lines of over %d bytes in %s are ignored.",
                    METRIC_LINE_MAX_BYTES, f->path);
    }
}

void metric_file_relay(struct metric_file *f, bool is_last_look)
{
    char events[16 * KIB];
    (void)!read(f->changes_fd, events, sizeof events); /* only the waking mattered */
    read_lines(f, is_last_look);
    struct slice news = metric_file_news(buf_slice(&f->seen), buf_slice(&f->now));
    if (news.size == 0)
        return;
    while (news.size) {
        struct slice line = slice_trim(slice_take_until(&news, '\n'));
        if (line.size)
            relay_line(f, line);
    }
    struct buf spare = f->seen;
    f->seen = f->now;
    f->now = spare;
}
