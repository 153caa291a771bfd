#include "platform/executor/apptainer/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/tree.h"
#include "platform/executor/host.h"
#include "platform/executor/oci.h"
#include "platform/executor/variables.h"
#include "runner/cgroup.h"
#include "runner/image.h"

#define SAID_MAX_BYTES MIB

static struct path file_of(const struct shelf *shelf, const char *digest, const char *suffix)
{
    return path_format("%s/%s%s", shelf->folder, strchr(digest, ':') + 1, suffix);
}

static struct path tag_of(const struct shelf *shelf, const struct reference *image)
{
    return path_format("%s/%016" PRIx64 ".tag", shelf->folder,
                       checksum_of(image->whole, strlen(image->whole)));
}

static struct words command_of(struct arena *arena, const struct shelf *shelf)
{
    struct words command = {0};
    words_add_each(arena, &command, shelf->apptainer.items);
    return command;
}

/* It prints where we do. */
static bool run(const struct words *command, struct err *err)
{
    pid_t pid;
    int status = 0;
    if ((errno = posix_spawn(&pid, command->items[0], NULL, NULL, (char *const *)command->items,
                             environ)))
        return err_system(err, "cannot run %s", command->items[0]);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status == 0 ||
           err_set(err, ERR_ABORTED, "Apptainer could not convert it; the log says why");
}

static bool sync_file(const char *path, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || err_system(err, "cannot sync %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

/* The layers are unpacked beside the image, as /tmp is often too small for them. */
static bool convert(struct arena *arena, const struct shelf *shelf, const char *repository,
                    const char *digest, struct err *err)
{
    struct path work = file_of(shelf, digest, ".partial"), made = path_join(work.text, "image.sif");
    struct words pull = command_of(arena, shelf);
    WORDS_ADD(arena, &pull, "pull", "--disable-cache");
    if (shelf->login_file)
        WORDS_ADD(arena, &pull, "--authfile", shelf->login_file);
    if (shelf->is_insecure)
        words_add(arena, &pull, "--no-https");
    WORDS_ADD(arena, &pull, made.text, word_format(arena, "docker://%s@%s", repository, digest));
    setenv("APPTAINER_TMPDIR", work.text, true);
    bool ok = tree_remove(work.text, err) && folder_create(work.text, err) && run(&pull, err) &&
              sync_file(made.text, err) &&
              file_rename(made.text, file_of(shelf, digest, ".sif").text, err);
    struct err ignored;
    (void)!tree_remove(work.text, &ignored);
    return ok;
}

static bool stock(struct arena *arena, const struct shelf *shelf, const char *repository,
                  const char *digest, struct err *err)
{
    struct path lock = file_of(shelf, digest, ".lock");
    int fd = open(lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool ok =
        ((fd >= 0 && flock(fd, LOCK_EX) == 0) || err_system(err, "cannot lock %s", lock.text)) &&
        (file_exists(file_of(shelf, digest, ".sif").text) ||
         convert(arena, shelf, repository, digest, err));
    if (fd >= 0)
        close(fd);
    return ok;
}

/* USER:PASSWORD, or NULL. The file has one entry, for this image's registry. */
static const char *read_login(struct arena *arena, const char *login_file)
{
    json_t *logins = login_file ? json_load_file(login_file, 0, NULL) : NULL;
    json_t *entry = json_object_iter_value(json_object_iter(json_object_get(logins, "auths")));
    struct buf pair = BUF_WITH_LIMIT(SAID_MAX_BYTES);
    const char *login =
        base64_decode(&pair, json_slice(json_object_get(entry, "auth"))) && pair.size
            ? arena_copy(arena, buf_slice(&pair)).data
            : NULL;
    buf_fini(&pair);
    json_decref(logins);
    return login;
}

/* Apptainer does not tell an image's digest. The answer also shows that the login may have it. */
bool shelf_pull(const struct shelf *shelf, const char *name, struct err *err)
{
    struct arena arena = {0};
    struct post_replica wish = {.login = read_login(&arena, shelf->login_file),
                                .is_insecure = shelf->is_insecure};
    const struct reference *image = &wish.reference;
    const char *digest, *description;
    bool ok = reference_parse(&arena, slice_of(name), &wish.reference, err) &&
              oci_describe(&arena, &wish, &digest, &description, err) &&
              folder_create(shelf->folder, err) &&
              stock(&arena, shelf, image->repository, digest, err) &&
              (image->digest || file_replace(tag_of(shelf, image).text, slice_of(digest), err));
    arena_fini(&arena);
    return ok;
}

/* A conversion keeps OCI's settings as one of the file's JSON objects. It is NULL for an image that
 * was built from a definition file. */
static json_t *read_settings(struct arena *arena, const struct shelf *shelf, const char *file)
{
    char *list = arena_alloc(arena, SAID_MAX_BYTES), *said = arena_alloc(arena, SAID_MAX_BYTES);
    struct words command = command_of(arena, shelf);
    WORDS_ADD(arena, &command, "sif", "list", file);
    host_capture(&command, NULL, list, SAID_MAX_BYTES);
    for (struct slice rest = slice_of(list); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n');
        if (!slice_ends_with(slice_trim(line), SLICE("JSON.Generic")))
            continue;
        command = command_of(arena, shelf);
        WORDS_ADD(arena, &command, "sif", "dump",
                  arena_copy(arena, slice_trim(slice_take_until(&line, '|'))).data, file);
        host_capture(&command, NULL, said, SAID_MAX_BYTES);
        json_t *object = json_loads(strchrnul(said, '{'), JSON_DISABLE_EOF_CHECK, NULL);
        if (json_is_object(object) && !json_object_get(object, "data"))
            return object;
        json_decref(object);
    }
    return NULL;
}

/* Its USER is left out, as Apptainer runs it as its caller. */
static void describe(struct arena *arena, const struct shelf *shelf, struct image *image,
                     struct buf *out)
{
    json_t *settings = read_settings(arena, shelf, file_of(shelf, image->id, ".sif").text);
    image->workdir = json_get_string(settings, "WorkingDir");
    words_add_strings(arena, &image->entrypoint, json_object_get(settings, "Entrypoint"));
    words_add_strings(arena, &image->cmd, json_object_get(settings, "Cmd"));
    words_add_strings(arena, &image->env, json_object_get(settings, "Env"));
    if (!settings)
        words_add(arena, &image->entrypoint, "/.singularity.d/runscript");
    image_format(image, out);
    json_decref(settings);
}

/* Its id follows from its path, size and time, since reading gigabytes would delay every start. */
static bool describe_local(struct arena *arena, const struct shelf *shelf, const char *name,
                           struct buf *out, struct err *err)
{
    struct stat file;
    if (stat(shelf->local_file, &file) != 0)
        return err_system(err, "cannot find %s", shelf->local_file);
    const char *digest = word_format(arena, "sha256:%032" PRIx64 "%016jx%016jx",
                                     checksum_of(shelf->local_file, strlen(shelf->local_file)),
                                     (uintmax_t)file.st_size, (uintmax_t)file.st_mtime);
    if (reference_is_digest(slice_of(name)) && strcmp(name, digest) != 0)
        return err_set(err, ERR_NOT_FOUND, "%s has been replaced since it was first used here",
                       shelf->local_file);
    struct path link = file_of(shelf, digest, ".sif");
    if (!folder_create(shelf->folder, err) ||
        (symlink(shelf->local_file, link.text) != 0 && errno != EEXIST &&
         !err_system(err, "cannot make %s", link.text)))
        return false;
    describe(arena, shelf, &(struct image){digest}, out);
    return true;
}

static bool describe_pulled(struct arena *arena, const struct shelf *shelf, const char *name,
                            struct buf *out, struct err *err)
{
    struct reference image;
    if (!reference_parse(arena, slice_of(name), &image, err))
        return false;
    struct kernel_text tagged = kernel_file_read("", tag_of(shelf, &image).text);
    const char *digest = image.digest ? image.digest : tagged.text;
    if (!reference_is_digest(slice_of(digest)) || !file_exists(file_of(shelf, digest, ".sif").text))
        return err_set(err, ERR_NOT_FOUND, "%s has not been pulled on this node", name);
    struct image described = {digest};
    words_add(arena, &described.names, word_format(arena, "%s@%s", image.repository, digest));
    describe(arena, shelf, &described, out);
    return true;
}

bool shelf_describe(const struct shelf *shelf, const char *name, struct buf *out, struct err *err)
{
    struct arena arena = {0};
    bool ok = (shelf->local_file ? describe_local : describe_pulled)(&arena, shelf, name, out, err);
    buf_add_char(out, '\n');
    arena_fini(&arena);
    return ok && buf_check(out, "the image's description", err);
}
