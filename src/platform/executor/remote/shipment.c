#include "platform/executor/remote/shipment.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"

static bool send_entry(struct link *l, const char *op, const char *name, struct err *err)
{
    return link_send(l, message_new(op, NULL), slice_of(name), err); /* a name is any bytes */
}

static bool send_file(struct link *l, const char *path, const char *name, struct err *err)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "cannot read %s", name);
    char *piece = NEW_ARRAY(char, LINK_PIECE_BYTES);
    bool ok = send_entry(l, "file", name, err);
    for (ssize_t got; ok && (got = read(fd, piece, LINK_PIECE_BYTES));)
        ok = got > 0
                 ? link_send(l, message_new("piece", NULL), (struct slice){piece, (size_t)got}, err)
                 : err_system(err, "cannot read %s", name);
    free(piece);
    close(fd);
    return ok;
}

static bool send_tree(struct link *l, const char *folder, struct err *err)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return err_system(err, "cannot read its folder");
    bool ok = true;
    for (const FTSENT *entry; ok && (entry = fts_read(tree));) {
        const char *name = entry->fts_path + strlen(folder);
        name += *name == '/';
        errno = entry->fts_errno;
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
            ok = err_system(err, "cannot read %s", *name ? name : "its folder");
        else if (entry->fts_info == FTS_D && *name)
            ok = send_entry(l, "folder", name, err);
        else if (entry->fts_info == FTS_F)
            ok = send_file(l, entry->fts_path, name, err);
    }
    fts_close(tree);
    return ok;
}

void shipment_send(struct link *l, const char *folder)
{
    struct err err, ignored;
    bool ok = send_tree(l, folder, &err);
    (void)!send_entry(l, ok ? "done" : "failed", ok ? "" : err.message, &ignored);
}

static bool is_beneath(struct slice name)
{
    bool ok = name.size && name.size < PATH_MAX && !memchr(name.data, '\0', name.size);
    while (ok && name.size)
        ok = !slice_equal(slice_take_until(&name, '/'), SLICE(".."));
    return ok;
}

/* `*fd` is the file that pieces go to. */
static bool take(const json_t *message, struct slice bytes, const char *folder, int *fd,
                 struct err *err)
{
    if (message_is(message, "piece"))
        return file_write_all(*fd, bytes, folder, err);
    if (message_is(message, "failed"))
        return err_set(err, ERR_FAILED_PRECONDITION, "the server %.*s", (int)bytes.size,
                       bytes.data);
    if (!is_beneath(bytes))
        return err_set(err, ERR_DATA_LOSS, "a file's name leads out of its folder");
    struct path path = path_format("%s/%.*s", folder, (int)bytes.size, bytes.data);
    if (message_is(message, "folder"))
        return mkdir(path.text, 0755) == 0 || errno == EEXIST ||
               err_system(err, "cannot make the folder %s", path.text);
    if (*fd >= 0)
        close(*fd);
    *fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return *fd >= 0 || err_system(err, "cannot write %s", path.text);
}

bool shipment_receive(struct link *l, const char *folder, struct err *err)
{
    int fd = -1;
    bool ok = folder_create(folder, err);
    for (bool is_done = false; ok && !is_done;) {
        struct slice bytes;
        json_t *message = link_receive(l, &bytes, err);
        is_done = message_is(message, "done");
        ok = message && (is_done || take(message, bytes, folder, &fd, err));
        json_decref(message);
    }
    if (fd >= 0)
        close(fd);
    return ok;
}
