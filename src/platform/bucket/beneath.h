/* beneath.h: paths under a folder where untrusted programs write too.
 *
 * No call follows a link, in any part of a path. Paths are relative to the descriptor `root`, and
 * have no empty, "." or ".." parts; that of a folder may end in a slash. Failure is -1 or false,
 * with errno set, because callers tell its kinds apart.
 *
 * Those programs act as our own user, and can take away the owner's permissions, which binds a
 * server that is not root. So what is opened here gets back those that opening it needs. */
#pragma once
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/slice.h"

/* Whether the last failure means that nothing of the kind is there, rather than a fault. */
static inline bool beneath_was_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

int beneath_open_folder(int root, struct slice path);
int beneath_open_folder_plain(int root, struct slice path); /* without openat2 */
int beneath_open_parent(int root, const char *path);
DIR *beneath_read_folder(int root, struct slice path);

/* The next regular file or folder, or NULL; then errno is 0 at the end. */
const char *beneath_next_entry(DIR *folder, bool *is_folder);

bool beneath_stat(int root, const char *path, struct stat *status); /* of whatever is there */
/* For reading. Anything but a regular file counts as absent. */
int beneath_open_file(int root, const char *path, struct stat *status);

/* Give the owner permissions. If they fail, so does the call that needed them. `wanted` names the
 * kind of entry too, as in S_IFDIR | S_IRWXU, and any other kind is left alone. */
bool beneath_permit(int folder, const char *name, mode_t wanted);
int beneath_writable(int folder); /* returns `folder`, which may be -1, and keeps errno */

/* Opens the folder, making what is missing of it with `mode`. */
int beneath_make_folders(int root, struct slice path, mode_t mode);

/* Syncs the folder and those above it, up to the one named by the first `floor` bytes. */
bool beneath_sync_folders(int root, struct slice path, size_t floor);

/* Whether there is a regular file at any depth, among the paths of up to `longest` bytes that
 * `counts` accepts. It accepts all if it is NULL. */
bool beneath_holds_file(int root, struct slice path, size_t longest,
                        bool (*counts)(struct slice name));

/* Removes a link, a special file, or a folder with nothing but those and more folders in it. It
 * stops at a regular file, with ENOTEMPTY. */
bool beneath_remove_hollow(int root, const char *path);
