#include "platform/porter/selection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/executor/wanted.h"
#include "runner/protocol.h"
#include "storage/finder.h"
#include "storage/wildcard.h"

#define LOG_TAIL_BYTES (16 * KIB)
#define MOST_SUSPECTS 8

bool selection_make_parents(const struct errand *e, const char *uri, struct err *err)
{
    struct path path = errand_path(e, uri);
    for (char *slash = path.text + strlen(e->plan.folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path.text, 0777) != 0 && errno != EEXIST)
            return err_system(err, "cannot make a folder for %s", uri);
        *slash = '/';
    }
    return true;
}

static bool is_skipped(const struct errand *e, const char *uri)
{
    for (size_t i = 0; i < e->plan.skipped.count; i++) {
        const char *name = e->plan.skipped.items[i];
        if (wildcard_matches(name, slice_of(uri)) ||
            slice_starts_with(slice_of(path_join(uri, "").text),
                              slice_of(path_join(name, "").text)))
            return true;
    }
    return false;
}

static bool can_be_path(const char *uri)
{
    struct uri parts;
    struct err ignored;
    return uri_parse(uri, &parts, &ignored) && (!*parts.name || uri_name_stays_beneath(parts.name));
}

/* Leaves `found` empty if the name stands for nothing. */
static bool look_up(const struct errand *e, const char *name, struct inventory *found,
                    struct err *err)
{
    return find_named(&e->store, name, 0, found, err) || err->code == ERR_NOT_FOUND ||
           err->code == ERR_INVALID_ARGUMENT;
}

static bool add_objects(const struct errand *e, const struct inventory *found,
                        struct inventory *objects, uint64_t *bytes, struct err *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < found->count; i++) {
        const struct item *item = &found->items[i];
        if (!can_be_path(item->name) || is_skipped(e, item->name))
            continue;
        if (item->kind == ITEM_FOLDER) {
            struct inventory inside = {0};
            ok = selection_make_parents(e, item->name, err) &&
                 store_list(&e->store, item->name, LIST_DEEP, &inside, err) &&
                 add_objects(e, &inside, objects, bytes, err);
            inventory_fini(&inside);
        } else {
            *bytes += item->size;
            ok = inventory_add(objects, *item, err);
        }
    }
    return ok;
}

static bool gather_one(const struct errand *e, const char *name, struct inventory *objects,
                       json_t *sizes, struct err *err)
{
    struct inventory found = {0};
    uint64_t bytes = 0;
    bool ok = is_skipped(e, name) ||
              (look_up(e, name, &found, err) && add_objects(e, &found, objects, &bytes, err));
    if (ok && bytes)
        json_object_set_new(sizes, name, json_of_count(bytes));
    if (ok && !found.count && words_have(&e->plan.declared, name))
        errand_say(PORTER_WARNING, STAGE_VARIABLE " names %s, where there is nothing to stage.",
                   name);
    inventory_fini(&found);
    return ok || err_wrap(err, "cannot stage %s", name);
}

/* A name with a space in it may be half a script, and one below an object can have no folder. */
static void make_output_folders(const struct errand *e, const char *name,
                                const struct inventory *objects)
{
    struct path folder = path_format("%.*s", (int)wildcard_offset(name), name);
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        if (inventory_find(objects, path_format("%.*s", (int)(slash - name), name).text))
            return;
    struct err ignored;
    if (!strchr(name, ' '))
        (void)!selection_make_parents(e, folder.text, &ignored);
}

static bool is_ours(const struct errand *e, const char *name)
{
    return errand_covers(e, name) && can_be_path(name);
}

static void make_all_output_folders(const struct errand *e, const struct inventory *objects)
{
    for (size_t i = 0; i < e->plan.wanted.count; i++)
        if (is_ours(e, e->plan.wanted.items[i]))
            make_output_folders(e, e->plan.wanted.items[i], objects);
}

bool selection_gather(const struct errand *e, struct inventory *objects, json_t *sizes,
                      struct err *err)
{
    const struct words *names = &e->plan.wanted;
    for (size_t i = 0; i < names->count; i++)
        if (is_ours(e, names->items[i]) && !gather_one(e, names->items[i], objects, sizes, err))
            return false;
    inventory_sort(objects);
    make_all_output_folders(e, objects);
    return true;
}

void selection_make_folders(const struct errand *e)
{
    make_all_output_folders(e, &(struct inventory){0});
}

/* What the replica itself printed, and not what we did. */
static void find_suspects(void *names, enum log_stream stream, int64_t time_us, struct slice line)
{
    if (stream == STREAM_OUT || stream == STREAM_ERROR)
        wanted_by_text(line, names);
}

static void explain(const struct errand *e, struct slice name)
{
    while (slice_take_suffix(&name, SLICE(":")) || slice_take_suffix(&name, SLICE(".")))
        continue;
    struct path uri = path_format("%.*s", (int)name.size, name.data);
    struct inventory found = {0};
    struct err ignored;
    if (is_ours(e, uri.text) && look_up(e, uri.text, &found, &ignored) && found.count &&
        !file_exists(errand_path(e, found.items[0].name).text))
        errand_say(
            PORTER_WARNING,
            "%s exists, but was not staged to this machine. To have it, name it in the job's "
            "arguments, or set the variable " STAGE_VARIABLE "=%s",
            uri.text, uri.text);
    inventory_fini(&found);
}

void selection_explain_failure(const struct errand *e)
{
    int fd = open(path_format("%s" LOG_SUFFIX, e->stem).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    char tail[LOG_TAIL_BYTES];
    off_t start = lseek(fd, 0, SEEK_END) - (off_t)sizeof tail;
    ssize_t got = pread(fd, tail, sizeof tail, MAX(start, 0));
    close(fd);
    struct strset names = {0};
    transcript_parse((struct slice){tail, (size_t)MAX(got, 0)}, find_suspects, &names);
    for (uint32_t i = names.count - MIN(names.count, MOST_SUSPECTS); i < names.count; i++)
        explain(e, names.items[i]);
    strset_fini(&names);
}
