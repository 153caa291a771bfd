#include "platform/executor/view.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "platform/executor/interpreter.h"
#include "platform/executor/paths.h"

struct mount {
    const char *kind, *source, *target;
};

static const char *const system_paths[] = {
    "/usr", "/bin", "/sbin",      "/lib", "/lib32",           "/lib64",
    "/etc", "/opt", "/nix/store", "/sys", "/etc/resolv.conf", /* often a link into /run */
};

/* What marks a folder as a whole installation, which the programs in its bin need. */
static const char *const installation_marks[] = {"pyvenv.cfg", "conda-meta", "versions",
                                                 "installs"};

void view_mount(struct view *view, const char *kind, const char *source, const char *target)
{
    WORDS_ADD(view->arena, &view->mounts, kind, source, target);
}

static bool has_dots(const char *path)
{
    const char *name = path_name(path);
    return strstr(path, "/../") || strstr(path, "/./") || strcmp(name, "..") == 0 ||
           strcmp(name, ".") == 0;
}

void view_show(struct view *view, const char *kind, const char *path)
{
    const char *real = path_real(view->arena, path);
    if (!real || strcmp(real, "/") == 0 || strcmp(real, "/tmp") == 0 ||
        path_is_within(real, "/dev"))
        return;
    view_mount(view, kind, real, real);
    struct words given = path_list(view->arena, path); /* without slashes at its end */
    if (given.count == 1 && strcmp(given.items[0], real) != 0 && !has_dots(given.items[0]))
        view_mount(view, MOUNT_LINK, real, given.items[0]);
}

void view_show_software(struct view *view, const char *path)
{
    struct stat status;
    bool is_private = stat(path, &status) == 0 && !(status.st_mode & S_IROTH);
    view_show(view, is_private ? MOUNT_READ_AS_OWNER : MOUNT_READ, path);
}

static bool is_hidden(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->host->hidden.count; i++)
        if (strcmp(path, view->host->hidden.items[i]) == 0)
            return true;
    return false;
}

void view_show_prefix(struct view *view, const char *prefix)
{
    /* A home and its .local hold much else. */
    if (is_hidden(view, prefix) || strcmp(path_name(prefix), ".local") == 0) {
        view_show_software(view, path_join(prefix, "bin").text);
        view_show_software(view, path_join(prefix, "lib").text);
    } else {
        view_show_software(view, prefix);
    }
}

static bool is_installation(const char *folder)
{
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(installation_marks); i++)
        is = is || file_exists(path_join(folder, installation_marks[i]).text);
    return is;
}

void view_show_search_path(struct view *view, const char *search_path)
{
    struct words folders = path_list(view->arena, search_path);
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i], *parent = path_parent(view->arena, folder);
        view_show_software(view, folder);
        if (is_installation(parent))
            view_show_prefix(view, parent);
        struct interpreter python;
        struct err ignored;
        if (interpreter_find(view->arena, "python3", folder, &python, &ignored))
            view_show_prefix(view, python.prefix);
    }
}

struct view view_begin(struct arena *arena, const struct host *host)
{
    struct view view = {arena, host};
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        view_show(&view, MOUNT_READ, system_paths[i]);
    for (size_t i = 0; i < host->pip.paths.count; i++)
        view_show_software(&view, host->pip.paths.items[i]);
    for (size_t i = 0; i < host->binds.count; i++)
        view_show(&view, MOUNT_READ, host->binds.items[i]);
    for (size_t i = 0; i < host->hidden.count; i++)
        view_mount(&view, MOUNT_HIDE, host->hidden.items[i], host->hidden.items[i]);
    for (size_t i = 0; i < COUNT_OF(host->settings.secret_files); i++) {
        const char *file = host->settings.secret_files[i],
                   *real = file ? path_real(arena, file) : NULL;
        if (real)
            view_mount(&view, MOUNT_HIDE, "/dev/null", real);
    }
    return view;
}

static bool is_kind(const struct mount *m, const char *kind)
{
    return strcmp(m->kind, kind) == 0;
}

/* Of two mounts at one place, the higher comes later and wins. */
static int rank(const struct mount *m)
{
    const char *const kinds[] = {MOUNT_READ, MOUNT_READ_AS_OWNER, MOUNT_WRITE, MOUNT_HIDE};
    int i = 0;
    while (i < (int)COUNT_OF(kinds) && !is_kind(m, kinds[i]))
        i++;
    return i;
}

static int outer_first(const void *left, const void *right)
{
    const struct mount *a = left, *b = right;
    int order = strcmp(a->target, b->target);
    return order ? order : rank(a) - rank(b);
}

static bool shows_host(const struct mount *m)
{
    return m && rank(m) <= rank(&(struct mount){MOUNT_WRITE}) && strcmp(m->source, m->target) == 0;
}

/* `cover` is the innermost mount so far that holds this one's place. */
static bool is_needed(const struct mount *m, const struct mount *cover)
{
    if (is_kind(m, MOUNT_HIDE))
        return shows_host(cover);
    if (is_kind(m, MOUNT_LINK))
        return !shows_host(cover) && !(cover && is_kind(cover, MOUNT_LINK));
    return !(shows_host(m) && shows_host(cover) && is_kind(m, cover->kind));
}

/* A link cannot be made where another mount needs a folder. */
static bool is_in_the_way(const struct mount *m, const struct mount *end)
{
    for (const struct mount *later = m + 1; is_kind(m, MOUNT_LINK) && later < end; later++)
        if (!is_kind(later, MOUNT_LINK) && path_is_within(later->target, m->target))
            return true;
    return false;
}

/* A job could rename a folder that leads from a writable one to a hidden one, and the next job
 * would find that uncovered. A mount point cannot be renamed, so each folder on the way becomes
 * one. */
static void pin_folders(struct arena *arena, struct words *mounts, const struct mount *cover,
                        const char *target)
{
    if (!shows_host(cover) || !is_kind(cover, MOUNT_WRITE) || strcmp(target, cover->target) == 0)
        return;
    for (const char *slash = target + strlen(cover->target); (slash = strchr(slash + 1, '/'));) {
        const char *folder = arena_copy(arena, slice_between(target, slash)).data;
        bool is_pinned = false;
        for (size_t i = MOUNT_WORDS - 1; i < mounts->count; i += MOUNT_WORDS)
            is_pinned |= strcmp(mounts->items[i], folder) == 0;
        if (!is_pinned)
            WORDS_ADD(arena, mounts, MOUNT_WRITE, folder, folder);
    }
}

struct words view_finish(struct view *view)
{
    size_t count = view->mounts.count / MOUNT_WORDS, kept = 0;
    struct mount *all = arena_alloc(view->arena, count * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        const char *const *words = view->mounts.items + i * MOUNT_WORDS;
        all[i] = (struct mount){words[0], words[1], words[2]};
    }
    qsort(all, count, sizeof *all, outer_first);

    struct words mounts = {0};
    for (size_t i = 0; i < count; i++) {
        const struct mount *cover = NULL;
        for (size_t j = 0; j < kept; j++)
            if (path_is_within(all[i].target, all[j].target))
                cover = &all[j];
        if (!is_needed(&all[i], cover) || is_in_the_way(&all[i], all + count))
            continue;
        pin_folders(view->arena, &mounts, cover, all[i].target);
        all[kept++] = all[i];
        WORDS_ADD(view->arena, &mounts, all[i].kind, all[i].source, all[i].target);
    }
    return mounts;
}
