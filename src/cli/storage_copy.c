/* `trainyard storage cp` and `rsync`. Each plans all its copies before it makes one, so that a bad
 * name or a clash is found while nothing has changed. */
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/number.h"
#include "base/stop.h"
#include "base/strset.h"
#include "cli/storage_verb.h"
#include "storage/finder.h"
#include "storage/transfer.h"

/* The i-th source goes to the i-th target. */
struct plan {
    struct inventory sources;
    struct strset targets;
};

static void plan_fini(struct plan *plan)
{
    inventory_fini(&plan->sources);
    strset_fini(&plan->targets);
}

static bool plan_add(struct plan *plan, const struct item *from, const char *to, struct err *err)
{
    if (strcmp(from->name, to) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "cannot copy %s onto itself", to);
    uint32_t index = strset_add(&plan->targets, slice_of(to));
    if (index == plan->sources.count)
        return inventory_add(&plan->sources, *from, err);
    const char *other = plan->sources.items[index].name;
    return strcmp(other, from->name) == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT, "both %s and %s would become %s; nothing was copied",
                   other, from->name, to);
}

static bool plan_add_in(struct plan *plan, const struct item *from, const char *folder,
                        const char *relative, struct err *err)
{
    struct path to;
    return (!*relative && is_uri(folder) && uri_is_bucket(folder)) || /* needs no placeholder */
           (transfer_destination(folder, relative, &to, err) && plan_add(plan, from, to.text, err));
}

/* What is in `from` goes into the folder `to`, below `name`, which is empty or ends in a slash. */
static bool plan_folder(const struct errand *e, struct plan *plan, const char *from, const char *to,
                        const char *name, struct err *err)
{
    struct inventory files = {0};
    bool ok = find_inside(&e->store, from, LIST_DEEP, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct path relative = path_format("%s%s", name, files.items[i].name + strlen(from));
        ok = plan_add_in(plan, &files.items[i], to, relative.text, err);
    }
    inventory_fini(&files);
    return ok;
}

static bool is_there(const struct store *s, const char *name, bool *exists, struct err *err)
{
    struct item object;
    *exists = is_uri(name) ? store_get(s, name, 0, &object, err) : file_exists(name);
    return *exists || !is_uri(name) || err->code == ERR_NOT_FOUND;
}

struct execution {
    const struct errand *errand;
    const struct plan *plan;
    bool *is_skipped; /* for each source */
};

static bool carry_out_one(void *context, const struct store *s, size_t i, struct err *err)
{
    const struct execution *x = context;
    const char *to = x->plan->targets.items[i].data;
    if (x->errand->options.no_clobber && !is_there(s, to, &x->is_skipped[i], err))
        return false;
    if (x->is_skipped[i])
        log_info("Skipping %s, which exists", to);
    return x->is_skipped[i] || errand_transfer(x->errand, s, &x->plan->sources.items[i], to, err);
}

static bool carry_out(struct errand *e, const struct plan *plan, struct err *err)
{
    struct execution x = {e, plan, NEW_ARRAY(bool, plan->sources.count + 1)};
    bool ok = true;
    for (size_t i = 0; ok && e->options.dry_run && i < plan->sources.count; i++) /* in order */
        ok = carry_out_one(&x, &e->store, i, err);
    if (!e->options.dry_run)
        ok = transfer_each(&e->store, &plan->sources, carry_out_one, &x, err);
    for (size_t i = 0; ok && i < plan->sources.count; i++)
        if (!x.is_skipped[i])
            errand_report_copy(e, &plan->sources.items[i], plan->targets.items[i].data);
    free(x.is_skipped);
    return ok;
}

bool errand_copy_folder(struct errand *e, const char *from, const char *to, struct err *err)
{
    struct plan plan = {0};
    bool ok = plan_folder(e, &plan, from, to, "", err) && carry_out(e, &plan, err);
    plan_fini(&plan);
    return ok;
}

/* With its slash; or "", for a name such as "." that stands for the contents. */
static const char *last_folder(const char *folder)
{
    const char *name = folder + strlen(folder) - 1;
    while (name > folder && name[-1] != '/')
        name--;
    return is_uri(folder) || uri_name_stays_beneath(name) ? name : "";
}

static bool gather_sources(const struct errand *e, const char *name, struct inventory *sources,
                           struct err *err)
{
    if (strcmp(name, "-") == 0)
        return inventory_add(sources, (struct item){name}, err);
    struct inventory found = {0};
    bool ok = find_named(&e->store, name, 0, &found, err);
    for (size_t i = 0; ok && i < found.count; i++) {
        const struct item *item = &found.items[i];
        if (item->kind == ITEM_FOLDER && !e->options.recursive && found.count == 1)
            ok = err_set(err, ERR_INVALID_ARGUMENT, "%s is a folder; --recursive copies one",
                         item->name);
        else if (item->kind == ITEM_FOLDER && !e->options.recursive)
            log_warning("leaving out the folder %s; --recursive copies folders", item->name);
        else if (item->kind == ITEM_FOLDER || !ends_in_slash(item->name))
            ok = inventory_add(sources, *item, err);
    }
    inventory_fini(&found);
    return ok;
}

static bool plan_copies(const struct errand *e, const struct inventory *sources, const char *to,
                        struct plan *plan, struct err *err)
{
    bool is_folder = ends_in_slash(to), is_many = sources->count > 1;
    if (!is_folder && !find_is_folder(&e->store, to, &is_folder, err))
        return false;
    if (is_many && !is_folder && !is_uri(to))
        return err_set(
            err, ERR_INVALID_ARGUMENT,
            "there are %zu sources, so %s must be a folder; end it in a slash to make one",
            sources->count, to);
    if (is_folder && strcmp(e->names[0], "-") == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s is a folder; name the object to make", to);
    /* What a pattern gives goes into a folder, however much it happens to match. */
    bool is_match = sources->count == 1 && is_uri(to) && strpbrk(e->names[0], "*?[") &&
                    strncmp(sources->items[0].name, e->names[0], strlen(e->names[0])) != 0;
    is_folder |= is_many || is_match;
    bool ok = true;
    for (const struct item *from = sources->items; ok && from < sources->items + sources->count;
         from++) {
        if (from->kind == ITEM_FOLDER)
            ok =
                plan_folder(e, plan, from->name, to, is_folder ? last_folder(from->name) : "", err);
        else if (is_folder)
            ok = plan_add_in(plan, from, to, path_name(from->name), err);
        else
            ok = plan_add(plan, from, to, err);
    }
    return ok;
}

static bool print_all(struct errand *e, const struct inventory *sources, struct err *err)
{
    for (size_t i = 0; i < sources->count; i++)
        if (!errand_transfer(e, &e->store, &sources->items[i], "-", err))
            return false;
    return true;
}

static bool copy(struct errand *e, struct err *err)
{
    const char *to = e->names[e->count - 1];
    bool ok = true;
    e->prints = strcmp(to, "-") == 0;
    if (!e->prints)
        stop_catch_signals(); /* so that an unfinished file is removed */
    errand_list(e, "copied");
    struct inventory sources = {0};
    struct plan plan = {0};
    for (size_t i = 0; ok && i < e->count - 1; i++)
        ok = gather_sources(e, e->names[i], &sources, err);
    ok = ok && (sources.count || err_set(err, ERR_NOT_FOUND, "there is no file to copy")) &&
         (e->prints ? print_all(e, &sources, err)
                    : plan_copies(e, &sources, to, &plan, err) && carry_out(e, &plan, err));
    if (ok && !e->prints && e->copied != 1)
        log_info("Copied %s files, %s bytes", number_with_commas(e->copied).text,
                 number_with_commas(e->copied_bytes).text);
    plan_fini(&plan);
    inventory_fini(&sources);
    return ok;
}

static const char *find_copy_misuse(const struct errand *e)
{
    const char *to = e->names[e->count - 1];
    if (strcmp(to, "-") == 0 && (e->options.remote.json || e->options.recursive))
        return "neither --json nor --recursive goes with a copy to standard output";
    for (size_t i = 0; i < e->count - 1; i++) {
        if (!is_uri(e->names[i]) && !is_uri(to) && (!e->has_file_uri || strcmp(to, "-") == 0))
            return "the source or the destination must be a gs:// or s3:// URI";
        if (strcmp(e->names[i], "-") == 0 && e->count > 2)
            return "standard input must be the only source";
    }
    return NULL;
}

/* One of the two folders that rsync compares. */
struct side {
    struct path folder;
    struct inventory files;
};

static struct item *counterpart(const struct side *from, const struct item *file,
                                const struct side *to)
{
    struct path name = path_format("%s%s", to->folder.text, file->name + strlen(from->folder.text));
    return (struct item *)inventory_find(&to->files, name.text);
}

static bool plan_changes(const struct errand *e, const struct side *from, const struct side *to,
                         struct plan *plan, struct err *err)
{
    for (size_t i = 0; i < from->files.count; i++) {
        struct item *file = &from->files.items[i];
        const char *relative = file->name + strlen(from->folder.text);
        bool is_same;
        if (!ends_in_slash(file->name) &&
            (!transfer_compare(&e->store, file, counterpart(from, file, to), &is_same, err) ||
             (!is_same && !plan_add_in(plan, file, to->folder.text, relative, err))))
            return false;
    }
    return true;
}

/* Whether a file is in the way of a new folder, or in a folder that is in the way of a new file. */
static bool is_in_the_way(const struct side *from, const struct side *to, const char *name,
                          const struct strset *folders)
{
    const char *relative = name + strlen(to->folder.text);
    for (const char *slash = relative; (slash = strchr(slash, '/')); slash++) {
        struct path file =
            path_format("%s%.*s", from->folder.text, (int)(slash - relative), relative);
        if (inventory_find(&from->files, file.text))
            return true;
    }
    return strset_find(folders, slice_of(relative)) != STRSET_NONE;
}

static void list_folders(const struct side *side, struct strset *folders)
{
    for (size_t i = 0; i < side->files.count; i++) {
        const char *relative = side->files.items[i].name + strlen(side->folder.text);
        for (const char *slash = relative; (slash = strchr(slash, '/')); slash++)
            strset_add(folders, slice_between(relative, slash));
    }
}

static void remove_emptied_folders(const struct side *side, const char *name)
{
    struct path path = path_format("%s", name);
    for (char *slash; (slash = strrchr(path.text + strlen(side->folder.text), '/'));) {
        *slash = '\0';
        rmdir(path.text);
    }
}

/* Those that are in the way go before the copies, and the others only once all have succeeded. */
static bool remove_extras(struct errand *e, const struct side *from, const struct side *to,
                          bool in_the_way, struct err *err)
{
    struct strset folders = {0};
    list_folders(from, &folders);
    bool ok = true;
    for (size_t i = 0; ok && i < to->files.count; i++) {
        const struct item *file = &to->files.items[i];
        if (ends_in_slash(file->name) || counterpart(to, file, from) ||
            is_in_the_way(from, to, file->name, &folders) != in_the_way)
            continue;
        ok = errand_remove(e, file, err);
        if (!is_uri(file->name) && !e->options.dry_run)
            remove_emptied_folders(to, file->name);
    }
    strset_fini(&folders);
    return ok;
}

/* A source that is missing would otherwise look empty, and --delete would act on that. */
static bool read_sides(const struct errand *e, struct side *from, struct side *to, struct err *err)
{
    unsigned flags = LIST_DEEP | LIST_CHECKSUMS;
    bool is_folder;
    return find_is_folder(&e->store, e->names[0], &is_folder, err) &&
           (is_folder || err_set(err, ERR_NOT_FOUND, "there is no folder %s", e->names[0])) &&
           find_inside(&e->store, from->folder.text, flags, &from->files, err) &&
           ((!is_uri(e->names[1]) && !file_exists(e->names[1])) ||
            find_inside(&e->store, to->folder.text, flags, &to->files, err));
}

static bool synchronise(struct errand *e, struct err *err)
{
    stop_catch_signals();
    errand_list(e, "copied");
    errand_list(e, "removed");
    struct side from = {path_join(e->names[0], "")}, to = {path_join(e->names[1], "")};
    struct plan plan = {0};
    bool deletes = e->options.deletes;
    bool ok = read_sides(e, &from, &to, err) && plan_changes(e, &from, &to, &plan, err) &&
              (!deletes || remove_extras(e, &from, &to, true, err)) && carry_out(e, &plan, err) &&
              (!deletes || remove_extras(e, &from, &to, false, err));
    if (ok)
        log_info("%s %s of %s files, %s bytes, and %s %s",
                 e->options.dry_run ? "Would copy" : "Copied", number_with_commas(e->copied).text,
                 number_with_commas(from.files.count).text,
                 number_with_commas(e->copied_bytes).text,
                 e->options.dry_run ? "remove" : "removed", number_with_commas(e->removed).text);
    plan_fini(&plan);
    inventory_fini(&from.files);
    inventory_fini(&to.files);
    return ok;
}

static const char *find_rsync_misuse(const struct errand *e)
{
    struct path from = path_join(e->names[0], ""), to = path_join(e->names[1], "");
    if (!is_uri(from.text) && !is_uri(to.text) && !e->has_file_uri)
        return "the source or the destination must be a gs:// or s3:// URI";
    if (strcmp(e->names[0], "-") == 0 || strcmp(e->names[1], "-") == 0)
        return "rsync takes folders, not standard input or output";
    return strncmp(from.text, to.text, MIN(strlen(from.text), strlen(to.text))) == 0
               ? "one of the folders lies in the other"
               : NULL;
}

static enum exit_status run_copy(int argc, char **argv)
{
    return storage_verb_run(&(struct storage_verb){&storage_cp_command, find_copy_misuse, copy},
                            argc, argv);
}

static enum exit_status run_rsync(int argc, char **argv)
{
    return storage_verb_run(
        &(struct storage_verb){&storage_rsync_command, find_rsync_misuse, synchronise}, argc, argv);
}

static const struct flag copy_flags[] = {
    {"recursive", NULL, "Also -r. Copy folders, with all that is below them.", FLAG_SWITCH,
     STORAGE_OPTION(recursive)},
    {"no-clobber", NULL, "Also -n. Skip what exists at the destination.", FLAG_SWITCH,
     STORAGE_OPTION(no_clobber)},
    {0},
};

static const struct flag rsync_flags[] = {
    {"delete", NULL, "Remove from the destination what the source lacks.", FLAG_SWITCH,
     STORAGE_OPTION(deletes), .alias = "delete-unmatched-destination-objects"},
    {"dry-run", NULL, "Say what would be done, and change nothing.", FLAG_SWITCH,
     STORAGE_OPTION(dry_run)},
    {"recursive", NULL, "Also -r. Has no effect, as folders are always entered.", FLAG_SWITCH,
     STORAGE_OPTION(recursive)},
    {0},
};

const struct command storage_cp_command = {
    .name = "storage cp",
    .synopsis = "SOURCE... DESTINATION [FLAGS]",
    .summary = "Copy files to, from or between buckets",
    .description = "Sources go into the destination if it is a folder, ends in a slash, or must "
                   "hold several;\n"
                   "otherwise the source gets its name. - is standard input or output. Every copy "
                   "is checked,\n"
                   "and appears only when it is whole.\n",
    .examples = "  trainyard storage cp customers.csv gs://data/\n"
                "  trainyard storage cp --recursive gs://models/churn .\n"
                "  tar cz notes | trainyard storage cp - gs://data/notes.tar.gz\n",
    .groups = STORAGE_GROUPS(copy_flags),
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .run = run_copy,
};

const struct command storage_rsync_command = {
    .name = "storage rsync",
    .synopsis = "SOURCE DESTINATION [FLAGS]",
    .summary = "Make one folder hold what another does",
    .description = "Copies the files below SOURCE that DESTINATION lacks, or has with another size "
                   "or checksum.\n",
    .examples = "  trainyard storage rsync images gs://data/images --delete --dry-run\n",
    .groups = STORAGE_GROUPS(rsync_flags),
    .least_operands = 2,
    .most_operands = 2,
    .run = run_rsync,
};
