#include "platform/registry/export.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/strset.h"
#include "base/text.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/writes.h"
#include "platform/registry/contents.h"
#include "platform/registry/store.h"

static int open_folder(const struct model_version *version)
{
    return open(version->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Fails with DATA_LOSS, and a message that follows the file's name, if it is not as it was. */
static bool read_checked(int folder, const json_t *file, const struct contents_reader *reader,
                         struct err *err)
{
    struct stat status;
    int fd = folder < 0 ? -1 : beneath_open_file(folder, json_get_string(file, "name"), &status);
    if (fd < 0)
        return folder < 0 || beneath_was_absent() ? err_set(err, ERR_DATA_LOSS, "it is missing")
                                                  : err_system(err, "it cannot be read");
    uint64_t size = json_get_count(file, "size");
    struct sha256_text sha256;
    bool ok = ((uint64_t)status.st_size == size ||
               err_set(err, ERR_DATA_LOSS, "it has %lld bytes, and had %lld",
                       (long long)status.st_size, (long long)size)) &&
              contents_read((struct contents){fd, size}, reader, &sha256, err) &&
              (strcmp(sha256.text, json_get_string(file, "sha256")) == 0 ||
               err_set(err, ERR_DATA_LOSS, "its contents have changed"));
    close(fd);
    return ok;
}

struct findings {
    const struct model_version *version;
    struct buf *damage;
};

static void add_problem(const struct findings *f, const char *name, const char *problem)
{
    if (f->damage->size == 0)
        buf_printf(f->damage,
                   "the registry's copy of %s is damaged; restore the home from a backup, or "
                   "upload the model again",
                   path_name(f->version->name));
    buf_add_char(f->damage, '\n');
    text_add_printable(f->damage, slice_of(name));
    buf_printf(f->damage, ": %s", problem);
}

/* `below` is "" or ends in a slash. */
static void find_strays(int folder, const char *below, const struct strset *known,
                        const struct findings *f)
{
    DIR *stream =
        strlen(below) < OBJECT_NAME_MAX ? beneath_read_folder(folder, slice_of(below)) : NULL;
    if (!stream)
        return;
    char name[OBJECT_NAME_MAX + NAME_MAX + 2], *leaf = stpcpy(name, below);
    bool is_folder;
    for (const char *entry; (entry = beneath_next_entry(stream, &is_folder));) {
        stpcpy(stpcpy(leaf, entry), is_folder ? "/" : "");
        if (is_folder)
            find_strays(folder, name, known, f);
        else if (strset_find(known, slice_of(name)) == STRSET_NONE)
            add_problem(f, name, "it was not uploaded");
    }
    closedir(stream);
}

bool version_verify(const struct model_version *version, const json_t *files,
                    const atomic_bool *is_stopping, struct buf *damage, struct err *err)
{
    const struct findings findings = {version, damage};
    struct strset known = {0};
    int folder = open_folder(version);
    const struct contents_reader reader = {.is_stopping = is_stopping};
    for (size_t i = 0; i < json_array_size(files) && check_not_stopping(is_stopping, err); i++) {
        const json_t *file = json_array_get(files, i);
        strset_add(&known, json_slice(json_object_get(file, "name")));
        if (!read_checked(folder, file, &reader, err))
            add_problem(&findings, json_get_string(file, "name"), err->message);
    }
    if (folder >= 0) {
        find_strays(folder, "", &known, &findings);
        close(folder);
    }
    strset_fini(&known);
    return check_not_stopping(is_stopping, err);
}

struct destination {
    struct bucket bucket;
    struct slice folder;
};

static bool destination_open(struct destination *to, struct registry *registry,
                             const struct project *project, const char *uri, struct err *err)
{
    struct slice bucket;
    return bucket_uri_parse(uri, &bucket, &to->folder, err) &&
           bucket_find_in_project(registry->buckets, project, bucket, &to->bucket, err) &&
           bucket_check_writable(&to->bucket, err);
}

static struct path object_name(const struct destination *to, const json_t *file)
{
    return path_format("%.*s/%s", (int)to->folder.size, to->folder.data,
                       json_get_string(file, "name"));
}

static bool add_to_draft(void *draft, struct slice piece, struct err *err)
{
    return draft_add(draft, piece, err);
}

static bool export_file(int folder, const json_t *file, const struct destination *to,
                        const atomic_bool *is_stopping, struct err *err)
{
    struct path name = object_name(to, file);
    struct draft draft = {0};
    struct object object = {0};
    bool ok = draft_check_space(to->bucket.store, json_get_count(file, "size"), err) &&
              draft_open(&draft, to->bucket.store, err) &&
              read_checked(folder, file,
                           &(struct contents_reader){add_to_draft, &draft, is_stopping}, err) &&
              object_publish(&to->bucket, &(struct object_plan){name.text}, &draft,
                             &(struct change){0}, &object, err);
    object_fini(&object);
    draft_discard(&draft);
    return ok || err_wrap(err, "%s\"%s\"",
                          err->code == ERR_DATA_LOSS ? "the registry's copy is damaged: " : "",
                          text_shown(json_slice(json_object_get(file, "name"))).text);
}

bool version_export(struct registry *registry, const struct model_version *version,
                    const json_t *files, const struct project *project, const char *uri,
                    const atomic_bool *is_stopping, struct err *err)
{
    struct destination to = {0};
    int folder = open_folder(version);
    bool ok = destination_open(&to, registry, project, uri, err);
    for (size_t i = 0; ok && i < json_array_size(files); i++)
        ok = export_file(folder, json_array_get(files, i), &to, is_stopping, err);
    if (folder >= 0)
        close(folder);
    bucket_fini(&to.bucket);
    return ok;
}

void version_unexport(struct registry *registry, const json_t *files, const struct project *project,
                      const char *uri)
{
    struct destination to = {0};
    struct err ignored;
    /* They were written in order, so the first that is absent is the end. */
    bool goes_on = destination_open(&to, registry, project, uri, &ignored);
    for (size_t i = 0; goes_on && i < json_array_size(files); i++)
        goes_on = object_delete(&to.bucket, object_name(&to, json_array_get(files, i)).text,
                                &(struct change){0}, &ignored);
    bucket_fini(&to.bucket);
}
