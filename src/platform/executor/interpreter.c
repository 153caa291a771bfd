#include "platform/executor/interpreter.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/executor/paths.h"
#include "runner/cgroup.h"

static bool is_script(const char *path)
{
    char start[2] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is = fd >= 0 && read(fd, start, sizeof start) == 2 && memcmp(start, "#!", 2) == 0;
    if (fd >= 0)
        close(fd);
    return is;
}

/* The highest in version order, or NULL. `folder` is taken literally. */
static const char *last_match(struct arena *arena, const char *folder, const char *pattern)
{
    struct buf escaped = BUF_WITH_LIMIT(4 * PATH_MAX);
    for (const char *c = folder; *c; c++)
        buf_printf(&escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buf_printf(&escaped, "/%s", pattern);
    glob_t matches = {0};
    const char *best = NULL;
    glob(buf_string(&escaped), GLOB_NOSORT, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        if (!best || strverscmp(matches.gl_pathv[i], best) > 0)
            best = word_format(arena, "%s", matches.gl_pathv[i]);
    globfree(&matches);
    buf_fini(&escaped);
    return best;
}

/* pyenv, asdf and mise keep shims in ROOT/shims, and their interpreters beside that. */
static const char *behind_shim(struct arena *arena, const char *shim)
{
    const char *name = path_name(shim), *root = path_parent(arena, path_parent(arena, shim));
    if (!strchr(name, '.')) {
        struct kernel_text global = kernel_file_read(root, "version");
        const char *chosen = getenv("PYENV_VERSION");
        chosen = chosen ? chosen : global.text;
        int size = (int)strcspn(chosen, ": \r\n");
        const char *exact = word_format(arena, "%s/versions/%.*s/bin/%s", root, size, chosen, name);
        if (size)
            return file_exists(exact) ? exact
                                      : last_match(arena, root,
                                                   word_format(arena, "versions/%.*s.*/bin/%s",
                                                               size, chosen, name));
    }
    const char *found =
        last_match(arena, root, word_format(arena, "installs/python/*/bin/%s", name));
    return found || !strchr(name, '.')
               ? found
               : last_match(arena, root, word_format(arena, "versions/*/bin/%s", name));
}

static const char *venv_setting(struct arena *arena, const char *venv, const char *key)
{
    struct kernel_text settings = kernel_file_read(venv, "pyvenv.cfg");
    for (struct slice rest = slice_of(settings.text); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n');
        if (slice_is_word(slice_trim(slice_take_until(&line, '=')), key))
            return arena_copy(arena, slice_trim(line)).data;
    }
    return NULL;
}

static const char *version_of(struct arena *arena, const struct interpreter *python)
{
    struct slice name = slice_of(path_name(python->program));
    if (!slice_starts_with(name, SLICE("python3."))) {
        const char *landmark = last_match(arena, python->prefix, "lib/python3.*/os.py");
        if (!landmark)
            return NULL;
        name = slice_of(path_name(path_parent(arena, landmark)));
    }
    return name.data + strlen("python");
}

static bool describe(struct arena *arena, const char *path, struct interpreter *python)
{
    if (strcmp(path_name(path_parent(arena, path)), "shims") == 0)
        path = behind_shim(arena, path);
    if (!path || access(path, X_OK) != 0 || file_is_folder(path) || is_script(path))
        return false;
    const char *top = path_parent(arena, path_parent(arena, path)),
               *base = venv_setting(arena, top, "home");
    *python = (struct interpreter){.program = path_real(arena, path), .sees_prefix = true};
    if (base) {
        const char *sees = venv_setting(arena, top, "include-system-site-packages");
        const char *lib = last_match(arena, top, "lib/python3.*");
        python->sees_prefix = sees && slice_is_word(slice_of(sees), "true");
        python->venv = path_real(arena, top);
        if (lib && python->program && python->venv &&
            path_is_within(python->program, python->venv)) /* made with --copies */
            python->program = path_real(arena, path_join(base, path_name(lib)).text);
    }
    if (!python->program ||
        slice_starts_with(slice_of(path_name(python->program)), SLICE("python2")))
        return false;
    python->prefix = path_parent(arena, path_parent(arena, python->program));
    python->version = version_of(arena, python);
    return python->version;
}

bool interpreter_find(struct arena *arena, const char *name, const char *search_path,
                      struct interpreter *found, struct err *err)
{
    if (strchr(name, '/'))
        return describe(arena, name, found) ||
               err_set(err, ERR_FAILED_PRECONDITION,
                       "%s is not a Python 3 interpreter; name the program itself, not a script "
                       "that starts it",
                       name);
    struct words folders = path_list(arena, search_path);
    for (size_t i = 0; i < folders.count; i++)
        if (describe(arena, word_format(arena, "%s/%s", folders.items[i], name), found))
            return true;
    return err_set(
        err, ERR_FAILED_PRECONDITION,
        "there is no %s on the server's PATH; install it, or set python.interpreter in config.yaml",
        name);
}

static void add_site(struct arena *arena, struct words *sites, struct path folder)
{
    const char *real = path_real(arena, folder.text);
    for (size_t i = 0; real && i < sites->count; i++)
        if (strcmp(sites->items[i], real) == 0)
            return;
    if (real)
        words_add(arena, sites, real);
}

void interpreter_add_sites(struct arena *arena, const struct interpreter *python,
                           const char *user_home, struct words *sites)
{
    const char *version = python->version, *prefix = python->prefix;
    if (python->venv)
        add_site(arena, sites, path_format("%s/lib/python%s/site-packages", python->venv, version));
    if (!python->sees_prefix)
        return;
    if (user_home)
        add_site(arena, sites,
                 path_format("%s/.local/lib/python%s/site-packages", user_home, version));
    /* Debian's and Fedora's places, and then everyone's. */
    add_site(arena, sites, path_format("%s/local/lib/python%s/dist-packages", prefix, version));
    add_site(arena, sites, path_format("%s/lib/python3/dist-packages", prefix));
    add_site(arena, sites, path_format("%s/lib64/python%s/site-packages", prefix, version));
    add_site(arena, sites, path_format("%s/lib/python%s/site-packages", prefix, version));
}
