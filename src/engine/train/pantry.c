#include "engine/train/pantry.h"

#include <dirent.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/stop.h"

#define SHELF_PREFIX "shelf-"
#define POLL_MS 20

/* Returns how many shelves there are. */
static size_t find_oldest(const char *pantry, struct path *oldest)
{
    DIR *folder = opendir(pantry);
    size_t count = 0;
    double oldest_time = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct path path = path_join(pantry, entry->d_name);
        struct stat status;
        if (!slice_starts_with(slice_of(entry->d_name), SLICE(SHELF_PREFIX)) ||
            stat(path.text, &status) != 0)
            continue;
        double time = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec * 1e-9;
        if (count++ == 0 || time < oldest_time) {
            *oldest = path;
            oldest_time = time;
        }
    }
    if (folder)
        closedir(folder);
    return count;
}

/* It stops at a shelf that is in use, and leaves the rest to the next run. */
static void make_room(const char *pantry)
{
    struct path oldest;
    struct err ignored;
    int lock_fd;
    while (find_oldest(pantry, &oldest) > PANTRY_SHELVES &&
           folder_lock(oldest.text, &lock_fd, &ignored)) {
        dataset_remove(oldest.text);
        close(lock_fd);
        if (file_exists(oldest.text))
            return;
    }
}

bool pantry_hold(const char *pantry, uint64_t key, struct shelf *shelf, struct err *err)
{
    shelf->folder = path_format("%s/" SHELF_PREFIX "%016" PRIx64, pantry, key);
    for (;;) {
        if (!stop_check(err) || !folder_create(shelf->folder.text, err))
            return false;
        if (folder_lock(shelf->folder.text, &shelf->lock_fd, err))
            break;
        if (err->code != ERR_UNAVAILABLE)
            return false;
        poll(NULL, 0, POLL_MS);
    }
    futimens(shelf->lock_fd, NULL);
    make_room(pantry);
    return true;
}

void pantry_release(struct shelf *shelf)
{
    rmdir(shelf->folder.text); /* if nothing came of it */
    close(shelf->lock_fd);
}
