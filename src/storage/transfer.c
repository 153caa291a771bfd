#include "storage/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/entropy.h"
#include "base/stop.h"
#include "storage/lanes.h"
#include "storage/verifier.h"

bool transfer_destination(const char *folder, const char *relative, struct path *to,
                          struct err *err)
{
    struct uri ignored;
    *to = path_join(folder, relative);
    if (is_uri(folder))
        return uri_parse(to->text, &ignored, err);
    if (!uri_name_stays_beneath(relative))
        return err_set(
            err, ERR_INVALID_ARGUMENT,
            "\"%s\" cannot be a file in %s: a part of the name is empty, \".\" or \"..\"", relative,
            folder);
    return !path_crosses_link(to->text, strlen(path_join(folder, "").text)) ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "not writing %s, since a link on the way to it may lead out of %s", to->text,
                   folder);
}

static bool upload(const struct store *s, const char *path, const char *uri, struct err *err)
{
    struct version version = ANY_VERSION;
    if (strcmp(path, "-") == 0)
        return store_upload(s, (struct channel){STDIN_FILENO, "standard input"}, uri, &version,
                            err);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "cannot open %s", path);
    bool ok = store_upload(s, (struct channel){fd, path}, uri, &version, err);
    close(fd);
    return ok;
}

/* Closes the file. */
static bool download_into(const struct store *s, const struct item *object, struct channel to,
                          bool syncs, struct err *err)
{
    if (to.fd < 0)
        return err_system(err, "cannot write %s", to.name);
    bool ok = store_download(s, object, 0, object->size, to, err) &&
              (!syncs || fsync(to.fd) == 0 || err_system(err, "cannot write %s", to.name));
    return close(to.fd) == 0 ? ok : ok && err_system(err, "cannot write %s", to.name);
}

/* A file_writer would not do: it follows a link at the name, and PATH.partial may be another of the
 * objects. */
static bool download(const struct store *s, const struct item *object, const char *path,
                     struct err *err)
{
    if (!folder_create_for(path, err))
        return false;
    if (ends_in_slash(path)) /* a placeholder */
        return true;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return download_into(s, object, (struct channel){open(path, O_WRONLY | O_CLOEXEC), path},
                             false, err);

    struct path partial = path_format("%.*s.trainyard-%.12s", (int)(path_name(path) - path), path,
                                      entropy_text().text);
    int fd = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    if (exists && fd >= 0)
        fchmod(fd, old.st_mode & 0777);
    if (download_into(s, object, (struct channel){fd, path}, true, err) &&
        file_rename(partial.text, path, err))
        return true;
    unlink(partial.text);
    return false;
}

bool transfer(const struct store *s, const struct item *from, const char *to, struct err *err)
{
    if (!is_uri(from->name))
        return upload(s, from->name, to, err);
    if (is_uri(to))
        return store_copy(s, from, to, err) ||
               err_wrap(err, "cannot copy %s to %s", from->name, to);
    if (strcmp(to, "-") == 0)
        return store_download(s, from, 0, from->size,
                              (struct channel){STDOUT_FILENO, "to standard output"}, err);
    return download(s, from, to, err);
}

struct batch {
    transfer_step *step;
    void *context;
    size_t first;
};

static bool step_in_lane(void *context, struct lane *lane, struct err *err)
{
    const struct batch *b = context;
    return b->step(b->context, lane->store, b->first + lane->part, err);
}

bool transfer_each(const struct store *s, const struct inventory *items, transfer_step *step,
                   void *context, struct err *err)
{
    for (size_t first = 0, count; first < items->count; first += MAX(count, 1)) {
        count = 0;
        while (!s->client && first + count < items->count &&
               items->items[first + count].size <= s->chunk_bytes / 2)
            count++;
        struct lane_work work = {"", LANES_MAX, count, step_in_lane,
                                 &(struct batch){step, context, first}};
        if (!(count > 1 ? lanes_run(s, &work, err) : step(context, s, first, err)))
            return false;
    }
    return true;
}

/* Fills in the checksum, and adds the bytes to the verifier too. */
static bool read_through(struct item *file, struct verifier *verifier, struct err *err)
{
    int fd = open(file->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_system(err, "cannot open %s", file->name);
    char chunk[128 * KIB];
    ssize_t got = 0;
    file->crc32c = 0;
    while (!stop_requested() && (got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0) {
        file->crc32c = crc32c_add(file->crc32c, (struct slice){chunk, (size_t)got});
        verifier_add(verifier, (struct slice){chunk, (size_t)got});
    }
    file->has_crc32c = got < 0 ? err_system(err, "cannot read %s", file->name) : stop_check(err);
    close(fd);
    return file->has_crc32c;
}

bool transfer_checksum(struct item *file, struct err *err)
{
    return read_through(file, &(struct verifier){0}, err);
}

/* S3 lists no checksums, but its ETags are often MD5s, which spares a request for each object. */
static bool compare_with_etag(struct item *file, const struct item *other, bool *is_same,
                              struct err *err)
{
    struct verifier md5;
    struct err ignored;
    verifier_init(&md5,
                  sum_claim_of_md5(slice_of(is_s3_uri(other->name) ? other->version.text : "")));
    bool ok = read_through(file, &md5, err);
    *is_same = ok && md5.claim.kind && verifier_check(&md5, &ignored);
    verifier_fini(&md5);
    return ok;
}

static bool learn_checksum(const struct store *s, struct item *object, struct err *err)
{
    struct item now;
    if (object->has_crc32c || !is_s3_uri(object->name))
        return true;
    if (!store_get(s, object->name, LIST_CHECKSUMS, &now, err))
        return err->code == ERR_NOT_FOUND;
    if (version_equal(now.version, object->version))
        *object = now;
    return true;
}

bool transfer_compare(const struct store *s, struct item *a, struct item *b, bool *is_same,
                      struct err *err)
{
    *is_same = false;
    if (!b || a->size != b->size)
        return true;
    if (is_s3_uri(a->name) && is_s3_uri(b->name))
        *is_same = version_equal(a->version, b->version);
    if ((!is_uri(a->name) && !compare_with_etag(a, b, is_same, err)) ||
        (!is_uri(b->name) && !compare_with_etag(b, a, is_same, err)))
        return false;
    if (*is_same)
        return true;
    if (!learn_checksum(s, a, err) || !learn_checksum(s, b, err))
        return false;
    *is_same = a->has_crc32c && b->has_crc32c && a->crc32c == b->crc32c;
    return true;
}
