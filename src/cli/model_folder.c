#include "cli/model_folder.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/entropy.h"
#include "base/log.h"
#include "base/stop.h"
#include "cli/storage.h"
#include "engine/model/model.h"
#include "platform/registry/survey.h"
#include "storage/finder.h"
#include "storage/source.h"
#include "storage/transfer.h"

static bool is_working_folder(struct slice name)
{
    return slice_equal(name, SLICE("checkpoints")) || slice_equal(name, SLICE("prepared")) ||
           slice_equal(name, SLICE("logs"));
}

/* Version control, caches, and what the trainer keeps beside a model, to resume or to chart. */
static bool is_left_out(const char *path, bool is_folder)
{
    struct slice rest = slice_of(path);
    slice_take_suffix(&rest, SLICE("/"));
    struct path whole = path_format("%.*s", (int)rest.size, rest.data);
    const char *name = path_name(whole.text);
    if (!is_folder)
        return false;
    if (*name == '.' || strcmp(name, "__pycache__") == 0)
        return true;
    return is_working_folder(slice_of(name)) &&
           file_exists(path_format("%.*s" WEIGHTS_FILE, (int)(name - whole.text), whole.text).text);
}

static void set_title(struct model_folder *f, const char *name, bool is_file)
{
    struct slice rest = slice_of(name);
    slice_take_suffix(&rest, SLICE("/"));
    f->title = path_format("%s", path_name(path_format("%.*s", (int)rest.size, rest.data).text));
    char *dot = strrchr(f->title.text, '.');
    if (is_file && dot && dot != f->title.text)
        *dot = '\0';
}

static bool add_lone_file(struct model_folder *f, struct item file, struct err *err)
{
    set_title(f, file.name, true);
    f->prefix_size = (size_t)(path_name(file.name) - file.name);
    return inventory_add(&f->files, file, err);
}

static bool is_in_workings(const struct model_folder *f, const char *name, bool has_weights)
{
    struct slice rest = slice_of(name + f->prefix_size), folder = slice_take_until(&rest, '/');
    return has_weights && rest.size && is_working_folder(folder);
}

/* Of objects that will be copied to the server, as is_left_out does for files. */
static void drop_workings(struct model_folder *f)
{
    struct inventory *files = &f->files;
    inventory_sort(files);
    size_t count = files->count;
    bool has_weights =
        count &&
        inventory_find(
            files,
            path_format("%.*s" WEIGHTS_FILE, (int)f->prefix_size, files->items[0].name).text);
    files->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!ends_in_slash(files->items[i].name) &&
            !is_in_workings(f, files->items[i].name, has_weights))
            files->items[files->count++] = files->items[i];
}

static bool open_objects(struct model_folder *f, const char *uri, struct err *err)
{
    struct uri parts;
    struct item object;
    if (!uri_parse(uri, &parts, err))
        return false;
    if (store_is_servers(&f->store, uri))
        f->uri = path_format("%s", uri);
    if (*parts.name && !ends_in_slash(uri)) {
        if (store_get(&f->store, uri, 0, &object, err))
            return add_lone_file(f, object, err);
        if (err->code != ERR_NOT_FOUND)
            return false;
    }
    struct path prefix = path_format("%s%s", uri, ends_in_slash(uri) ? "" : "/");
    set_title(f, uri, false);
    f->prefix_size = strlen(prefix.text);
    if (!store_list(&f->store, prefix.text, LIST_DEEP, &f->files, err))
        return false;
    if (!*f->uri.text)
        drop_workings(f);
    return true;
}

static bool open_files(struct model_folder *f, const char *name, struct err *err)
{
    struct path path, real;
    struct stat status;
    if (!source_local_path(name, &path, err))
        return false;
    if (!realpath(path.text, real.text) || stat(real.text, &status) != 0)
        return err_system(err, "cannot read %s", path.text);
    if (S_ISREG(status.st_mode))
        return add_lone_file(f, (struct item){path.text, .size = (uint64_t)status.st_size}, err);
    set_title(f, path.text, false);
    if (strspn(f->title.text, ".") == strlen(f->title.text))
        set_title(f, real.text, false);
    struct path prefix = path_format("%s%s", path.text, ends_in_slash(path.text) ? "" : "/");
    f->prefix_size = strlen(prefix.text);
    const struct walk_rules rules = {SIZE_MAX, .most_items = SURVEY_MAX_FILES,
                                     .is_left_out = is_left_out};
    return inventory_walk(&f->files, prefix.text, &rules, err) &&
           (f->files.count <= SURVEY_MAX_FILES ||
            err_set(err, ERR_INVALID_ARGUMENT,
                    "%s has more than the %d files that a model can have", path.text,
                    SURVEY_MAX_FILES));
}

bool model_folder_open(struct model_folder *f, struct remote *r, const char *name, struct err *err)
{
    *f = (struct model_folder){storage_open(r)};
    if (!(is_uri(name) ? open_objects : open_files)(f, name, err))
        return false;
    inventory_sort(&f->files);
    return f->files.count || err_set(err, ERR_NOT_FOUND, "there are no files in %s", name);
}

const struct model_framework *model_folder_detect(const struct model_folder *f, struct err *err)
{
    json_t *files = json_array();
    for (size_t i = 0; i < f->files.count; i++)
        json_array_append_new(
            files, json_pack("{so}", "name",
                             json_of_slice(slice_of(f->files.items[i].name + f->prefix_size))));
    const struct model_framework *framework = framework_detect(files, err);
    json_decref(files);
    return framework;
}

bool model_folder_stage(struct model_folder *f, struct remote *r, struct err *err)
{
    if (*f->uri.text)
        return true;
    struct path bucket = storage_staging_bucket(r);
    if (!storage_fill_bucket(r, bucket.text, NULL, err))
        return false;
    f->uri = path_format(URI_SCHEME "%s/uploads/%.24s/", bucket.text, entropy_text().text);
    f->is_staged = true;
    f->store.servers_folder = f->uri.text;
    for (size_t i = 0; i < f->files.count; i++) {
        const struct item *file = &f->files.items[i];
        struct path to = path_format("%s%s", f->uri.text, file->name + f->prefix_size);
        if (!stop_check(err) || !transfer(&f->store, file, to.text, err))
            return false;
    }
    return true;
}

static bool unstage(struct model_folder *f, struct err *err)
{
    struct inventory staged = {0};
    f->store.outlasts_signal = true;
    bool ok = store_list(&f->store, f->uri.text, LIST_DEEP, &staged, err);
    for (size_t i = 0; ok && i < staged.count; i++)
        ok = store_remove(&f->store, &staged.items[i], err);
    inventory_fini(&staged);
    return ok;
}

void model_folder_close(struct model_folder *f)
{
    struct err err;
    if (f->is_staged && !unstage(f, &err))
        log_warning("%s is left behind, and can be removed: %s", f->uri.text, err.message);
    inventory_fini(&f->files);
    storage_close(&f->store);
}
