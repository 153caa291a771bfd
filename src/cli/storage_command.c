/* `trainyard storage`, and its verbs cat, rm and mb. */
#include <unistd.h>

#include "base/log.h"
#include "base/number.h"
#include "cli/storage_verb.h"
#include "storage/finder.h"

static const struct command cat_verb, rm_verb, mb_verb;

struct byte_span {
    uint64_t offset, size;
};

static bool parse_offset(struct slice text, uint64_t *offset)
{
    double value;
    bool ok = strspn(text.data, "0123456789") == text.size && number_parse(text, &value) &&
              value < 0x1p53;
    *offset = ok ? (uint64_t)value : 0;
    return ok;
}

/* FIRST-LAST, FIRST- or -COUNT, cut to the object's size. */
static bool parse_range(const char *text, uint64_t size, struct byte_span *span)
{
    struct slice after = slice_of(text), before = slice_take_until(&after, '-');
    uint64_t first = 0, last = UINT64_MAX - 1;
    if (!strchr(text, '-') || (before.size && !parse_offset(before, &first)) ||
        ((after.size || !before.size) && !parse_offset(after, &last)) || last < first)
        return false;
    uint64_t end = before.size ? MIN(last + 1, size) : size;
    span->offset = before.size ? MIN(first, size) : size - MIN(last, size);
    span->size = end - span->offset;
    return true;
}

static bool print_object(const struct errand *e, const struct item *object, struct err *err)
{
    struct byte_span span = {0, object->size};
    if (e->options.range)
        parse_range(e->options.range, object->size, &span);
    return store_download(&e->store, object, span.offset, span.size,
                          (struct channel){STDOUT_FILENO, "to standard output"}, err);
}

static bool print_objects(struct errand *e, struct err *err)
{
    bool ok = true;
    e->prints = true;
    for (size_t i = 0; ok && i < e->count; i++) {
        struct inventory found = {0};
        ok = find_named(&e->store, e->names[i], 0, &found, err);
        if (ok && found.count == 1 && found.items[0].kind == ITEM_FOLDER)
            ok = err_set(err, ERR_INVALID_ARGUMENT, "%s is a folder", found.items[0].name);
        for (size_t j = 0; ok && j < found.count; j++)
            ok = found.items[j].kind == ITEM_FOLDER || print_object(e, &found.items[j], err);
        inventory_fini(&found);
    }
    return ok;
}

static const char *find_cat_misuse(const struct errand *e)
{
    struct byte_span span;
    if (e->options.remote.json)
        return "cat prints the objects themselves, so it has no --json";
    if (e->options.range && !parse_range(e->options.range, 0, &span))
        return "--range takes bytes as in 0-99, 100- or, for the last ones, -100";
    return errand_needs_uris(e);
}

static bool doom(const struct errand *e, const char *name, struct inventory *doomed,
                 struct err *err)
{
    struct inventory found = {0};
    bool ok = find_named(&e->store, name, 0, &found, err);
    for (size_t i = 0; ok && i < found.count; i++) {
        const struct item *item = &found.items[i];
        if (item->kind == ITEM_FILE)
            ok = inventory_add(doomed, *item, err);
        else if (e->options.recursive)
            ok = store_list(&e->store, item->name, LIST_DEEP, doomed, err);
        else if (found.count > 1)
            log_warning("leaving the folder %s; --recursive removes folders", item->name);
        else
            ok = err_set(err, ERR_INVALID_ARGUMENT, "%s is a folder; --recursive removes one",
                         item->name);
    }
    inventory_fini(&found);
    return ok;
}

static bool remove_bucket(struct errand *e, const char *uri, struct err *err)
{
    log_info("%s the bucket %s", e->options.dry_run ? "Would remove" : "Removing", uri);
    json_array_append_new(errand_list(e, "removed"), json_string(uri));
    return e->options.dry_run || store_remove_bucket(&e->store, uri, err);
}

/* Everything is found first, so that one mistyped name leaves all as it was. */
static bool remove_named(struct errand *e, struct err *err)
{
    errand_list(e, "removed");
    struct inventory doomed = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < e->count; i++)
        ok = doom(e, e->names[i], &doomed, err);
    inventory_sort(&doomed);
    for (size_t i = 0; ok && i < doomed.count; i++)
        ok = errand_remove(e, &doomed.items[i], err);
    for (size_t i = 0; ok && i < e->count; i++)
        ok = !uri_is_bucket(e->names[i]) || remove_bucket(e, e->names[i], err);
    inventory_fini(&doomed);
    return ok;
}

static const char *find_rm_misuse(const struct errand *e)
{
    for (size_t i = 0; i < e->count; i++) {
        /* gs://BUCKET/ is what a script makes of gs://BUCKET/$FOLDER when that is not set. */
        if (uri_is_bucket(e->names[i]) && (ends_in_slash(e->names[i]) || !e->options.recursive))
            return "that is a whole bucket: to remove it, give --recursive and gs://BUCKET without "
                   "a slash; to empty it, give 'gs://BUCKET/**'";
    }
    return errand_needs_uris(e);
}

static bool make_buckets(struct errand *e, struct err *err)
{
    for (size_t i = 0; i < e->count; i++) {
        const char *name = e->names[i];
        struct path uri = path_format("%s%s", is_uri(name) ? "" : URI_SCHEME, name);
        if (!store_make_bucket(&e->store, uri.text, err))
            return false;
        if (store_is_servers(&e->store, uri.text))
            log_info("Made the bucket %s in the project %s", uri.text, e->store.project);
        else
            log_info("Made the bucket %s", uri.text);
        json_array_append_new(errand_list(e, "made"), json_string(uri.text));
    }
    return true;
}

static enum exit_status run_cat(int argc, char **argv)
{
    return storage_verb_run(&(struct storage_verb){&cat_verb, find_cat_misuse, print_objects}, argc,
                            argv);
}

static enum exit_status run_rm(int argc, char **argv)
{
    return storage_verb_run(&(struct storage_verb){&rm_verb, find_rm_misuse, remove_named}, argc,
                            argv);
}

static enum exit_status run_mb(int argc, char **argv)
{
    return storage_verb_run(&(struct storage_verb){&mb_verb, NULL, make_buckets}, argc, argv);
}

static const struct flag cat_flags[] = {
    {"range", "A-B", "Only those bytes, counted from 0; A- for the rest, -N for the last N.",
     FLAG_TEXT, STORAGE_OPTION(range)},
    {0},
};

static const struct flag rm_flags[] = {
    {"recursive", NULL, "Also -r. Remove folders and buckets, with all that is in them.",
     FLAG_SWITCH, STORAGE_OPTION(recursive)},
    {"dry-run", NULL, "Say what would be removed, and change nothing.", FLAG_SWITCH,
     STORAGE_OPTION(dry_run)},
    {0},
};

static const struct command cat_verb = {
    .name = "storage cat",
    .synopsis = "URI... [FLAGS]",
    .summary = "Print objects",
    .description =
        "Writes the objects to standard output, one after another, as they are stored.\n",
    .examples = "  trainyard storage cat gs://data/customers.csv --range 0-999\n",
    .groups = STORAGE_GROUPS(cat_flags),
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run_cat,
};

static const struct command rm_verb = {
    .name = "storage rm",
    .synopsis = "URI... [FLAGS]",
    .summary = "Remove objects, folders or buckets",
    .description = "Removes objects for good. A bucket itself goes only with --recursive, and only "
                   "if it is\nwritten as gs://BUCKET, with no slash after it.\n",
    .examples = "  trainyard storage rm 'gs://data/tmp-*.csv'\n"
                "  trainyard storage rm --recursive gs://models/churn\n",
    .groups = STORAGE_GROUPS(rm_flags),
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run_rm,
};

static const struct command mb_verb = {
    .name = "storage mb",
    .synopsis = "gs://BUCKET... [FLAGS]",
    .summary = "Make buckets",
    .description = "Makes buckets in the project. Its jobs see each as /gcs/BUCKET.\n",
    .examples = "  trainyard storage mb gs://data gs://models\n",
    .groups = (const struct flag_group[]){{"Server", remote_flags, STORAGE_OPTION(remote)}, {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run_mb,
};

const struct command storage_command = {
    .name = "storage",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Copy, list and remove what is in buckets",
    .description =
        "These are the same buckets that `gcloud storage` and Google's SDK see.\n"
        "s3:// URIs go to S3, with AWS's usual variables and files, and need no server.\n",
    .examples = "  trainyard storage mb gs://data\n"
                "  trainyard storage cp customers.csv gs://data/\n",
    .verbs = (const struct command *const[]){&storage_ls_command, &storage_cp_command,
                                             &storage_rsync_command, &rm_verb, &mb_verb, &cat_verb,
                                             NULL},
};
