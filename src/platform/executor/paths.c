#include "platform/executor/paths.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_real(struct arena *arena, const char *path)
{
    struct path real;
    return realpath(path, real.text) ? word_format(arena, "%s", real.text) : NULL;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : arena_copy(arena, slice_between(path, slash)).data;
}

bool path_is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (size == 1 || !path[size] || path[size] == '/');
}

bool path_is_plain_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

struct words path_list(struct arena *arena, const char *search_path)
{
    struct words folders = {0};
    for (struct slice rest = slice_of(search_path); rest.size;) {
        struct slice folder = slice_take_until(&rest, ':');
        while (folder.size > 1 && slice_take_suffix(&folder, SLICE("/")))
            continue;
        if (slice_starts_with(folder, SLICE("/")))
            words_add(arena, &folders, arena_copy(arena, folder).data);
    }
    return folders;
}

const char *path_search(struct arena *arena, const char *search_path, const char *program)
{
    struct words folders = path_list(arena, search_path);
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = word_format(arena, "%s/%s", folders.items[i], program);
        if (access(path, X_OK) == 0 && !file_is_folder(path))
            return path;
    }
    return NULL;
}

struct words paths_in_subfolders(struct arena *arena, const char *folder, const char *suffix)
{
    struct buf pattern = BUF_WITH_LIMIT(4 * (size_t)PATH_MAX);
    for (const char *c = folder; *c; c++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buf_printf(&pattern, "/*/*%s", suffix);
    glob_t found = {0};
    glob(buf_string(&pattern), 0, NULL, &found);
    struct words paths = {0};
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct slice path = slice_of(found.gl_pathv[i]);
        slice_take_suffix(&path, slice_of(suffix));
        words_add(arena, &paths, arena_copy(arena, path).data);
    }
    globfree(&found);
    buf_fini(&pattern);
    return paths;
}
