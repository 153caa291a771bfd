#include "storage/snapshot.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/dynlib.h"
#include "base/log.h"
#include "base/stop.h"
#include "storage/uri.h"

#define FILE_TIME 946684800 /* in 2000, as Python cannot put a file from before 1980 in a wheel */

// clang-format off
#define FUNCTIONS(X)                                                                               \
    X(write_new) X(write_free) X(write_close) X(write_add_filter_gzip) X(write_set_format_gnutar)  \
    X(write_set_options) X(write_open_filename) X(write_header) X(write_data) X(error_string)      \
    X(entry_new) X(entry_free) X(entry_set_pathname) X(entry_set_symlink) X(entry_set_mode)        \
    X(entry_set_size) X(entry_set_mtime)
// clang-format on

#define MEMBER(name) __typeof__(archive_##name) *(name);
#define SYMBOL(name) {"archive_" #name, offsetof(struct libarchive, name)},

struct libarchive {
    FUNCTIONS(MEMBER)
};

static const struct dynlib_symbol symbols[] = {FUNCTIONS(SYMBOL)};

static const struct dynlib library = {
    .title = "libarchive",
    .package = "libarchive13",
    .sonames = {"libarchive.so.13"},
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
};

struct packer {
    struct libarchive lib;
    struct archive *archive;
    const char *prefix;
};

static bool check(const struct packer *p, bool has_worked, struct err *err)
{
    const char *reason = has_worked ? NULL : p->lib.error_string(p->archive);
    return has_worked || err_set(err, ERR_FAILED_PRECONDITION, "cannot write the snapshot: %s",
                                 reason ? reason : "libarchive gave no reason");
}

/* `target` is NULL but for a link. */
static bool add_header(const struct packer *p, const char *path, mode_t mode, off_t size,
                       const char *target, struct err *err)
{
    struct archive_entry *entry = p->lib.entry_new();
    p->lib.entry_set_pathname(entry, path + strlen(p->prefix));
    p->lib.entry_set_mode(entry, mode);
    p->lib.entry_set_size(entry, size);
    p->lib.entry_set_mtime(entry, FILE_TIME, 0);
    p->lib.entry_set_symlink(entry, target);
    bool ok = check(p, p->lib.write_header(p->archive, entry) == ARCHIVE_OK, err);
    p->lib.entry_free(entry);
    return ok;
}

static bool add_contents(const struct packer *p, int fd, const char *path, struct err *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return err_system(err, "cannot read %s", path);
    if (!add_header(p, path, S_IFREG | (status.st_mode & 0777), status.st_size, NULL, err))
        return false;
    char chunk[64 * KIB];
    for (size_t left = (size_t)status.st_size; left;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, MIN(left, sizeof chunk)));
        if (got < 0)
            return err_system(err, "cannot read %s", path);
        if (got == 0)
            return err_set(err, ERR_ABORTED, "%s changed while it was being read", path);
        if (!check(p, p->lib.write_data(p->archive, chunk, (size_t)got) == got, err) ||
            !stop_check(err))
            return false;
        left -= (size_t)got;
    }
    return true;
}

static bool add_file(const struct packer *p, const char *path, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return err_system(err, "cannot open %s", path);
    bool ok = add_contents(p, fd, path, err);
    close(fd);
    return ok;
}

/* Whether the target climbs, if at all, only at its start and no higher than `depth`. */
static bool is_plainly_inside(const char *target, size_t depth)
{
    struct slice rest = slice_of(target);
    slice_take_prefix(&rest, SLICE("./"));
    while (depth > 0 && slice_take_prefix(&rest, SLICE("../")))
        depth--;
    return uri_name_stays_beneath(rest.data);
}

/* A link that gets inside by an absolute or roundabout path is given a direct one, which still
 * works once the folder has moved. */
static bool add_link(const struct packer *p, const char *path, struct err *err)
{
    struct path target = {0}, real;
    if (readlink(path, target.text, PATH_MAX) < 0)
        return err_system(err, "cannot read the link %s", path);
    const char *name = path + strlen(p->prefix);
    size_t depth = 0;
    for (const char *c = name; *c; c++)
        depth += *c == '/';
    bool is_plain = is_plainly_inside(target.text, depth), exists = realpath(path, real.text);
    if (exists ? !slice_starts_with(slice_of(path_join(real.text, "").text), slice_of(p->prefix))
               : !is_plain) {
        log_warning("leaving %s out of the snapshot: it links to %s, outside the folder", name,
                    target.text);
        return true;
    }
    if (!is_plain) {
        const char *inner = real.text + MIN(strlen(p->prefix), strlen(real.text));
        for (target = path_format("%s", *inner ? inner : "."); depth > 0; depth--)
            target = path_format("../%s", target.text);
    }
    return add_header(p, path, S_IFLNK | 0777, 0, target.text, err);
}

/* GNU's format takes names as bytes, whatever the locale. */
static bool write_archive(struct packer *p, const struct inventory *files, const char *path,
                          struct err *err)
{
    struct archive *a = p->archive = p->lib.write_new();
    bool ok = check(p,
                    p->lib.write_set_format_gnutar(a) == ARCHIVE_OK &&
                        p->lib.write_add_filter_gzip(a) == ARCHIVE_OK &&
                        p->lib.write_set_options(a, "gzip:!timestamp") == ARCHIVE_OK &&
                        p->lib.write_open_filename(a, path) == ARCHIVE_OK,
                    err);
    for (size_t i = 0; ok && i < files->count; i++)
        ok =
            (files->items[i].kind == ITEM_LINK ? add_link : add_file)(p, files->items[i].name, err);
    ok = ok && check(p, p->lib.write_close(a) == ARCHIVE_OK, err);
    p->lib.write_free(a);
    return ok;
}

bool snapshot_pack(const char *folder, const char *archive_path, struct err *err)
{
    struct path prefix;
    if (!realpath(folder, prefix.text))
        return err_system(err, "cannot open the folder %s", folder);
    prefix = path_join(prefix.text, "");
    struct packer packer = {.prefix = prefix.text};
    struct inventory files = {0};
    bool ok = snapshot_choose(prefix.text, &files, err) &&
              dynlib_load(&library, &packer.lib, err) &&
              write_archive(&packer, &files, archive_path, err);
    inventory_fini(&files);
    return ok;
}
