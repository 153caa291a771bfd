/* `trainyard storage ls`. */
#include "base/crc32c.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/storage_verb.h"
#include "storage/finder.h"

struct view {
    const struct errand *errand;
    unsigned flags;
    uint64_t objects, bytes;
};

static json_t *item_to_json(const struct item *item)
{
    json_t *json = json_pack("{so ss}", "uri", json_of_slice(slice_of(item->name)), "kind",
                             item->kind == ITEM_FILE     ? "object"
                             : uri_is_bucket(item->name) ? "bucket"
                                                         : "folder");
    if (item->kind == ITEM_FILE)
        json_object_update_new(
            json, json_pack("{so ss so ss*}", "size", json_of_count(item->size), "updated",
                            timestamp_format(item->update_time_us).text,
                            is_s3_uri(item->name) ? "etag" : "generation",
                            json_of_slice(slice_of(item->version.text)), "crc32c",
                            item->has_crc32c ? crc32c_format(item->crc32c).text : NULL));
    return json;
}

static void show(struct view *v, const struct item *item)
{
    v->objects += item->kind == ITEM_FILE;
    v->bytes += item->size;
    if (v->errand->report) {
        json_array_append_new(errand_list(v->errand, "items"), item_to_json(item));
        return;
    }
    struct buf line = BUF_WITH_LIMIT(64 * KIB);
    if (v->errand->options.is_long && item->kind == ITEM_FILE)
        buf_printf(&line, "%12llu  %.19sZ  ", (unsigned long long)item->size,
                   timestamp_format(item->update_time_us).text);
    else if (v->errand->options.is_long)
        buf_printf(&line, "%36s", "");
    text_add_printable(&line, slice_of(item->name));
    puts(buf_string(&line));
    buf_fini(&line);
}

static void show_all(struct view *v, struct inventory *items)
{
    for (size_t i = 0; i < items->count; i++)
        show(v, &items->items[i]);
    inventory_fini(items);
}

static bool show_inside(struct view *v, const char *folder, struct err *err)
{
    struct inventory inside = {0};
    bool ok = find_inside(&v->errand->store, folder, v->flags, &inside, err);
    if (ok)
        show_all(v, &inside);
    inventory_fini(&inside);
    return ok;
}

static bool show_named(struct view *v, const char *name, struct err *err)
{
    const struct errand *e = v->errand;
    struct inventory found = {0};
    const char *scheme = !name ? URI_SCHEME : is_scheme(name) ? name : NULL;
    bool ok = !scheme ? find_named(&e->store, name, v->flags, &found, err)
                      : store_list_buckets(&e->store, scheme, &found, err);
    if (ok && scheme && store_is_servers(&e->store, scheme) && found.count == 0 && !e->report)
        log_info("No buckets in the project %s; `trainyard storage mb` makes one",
                 e->store.project);
    for (size_t i = 0; ok && i < found.count; i++) {
        const struct item *item = &found.items[i];
        bool is_named = !scheme && strcmp(item->name, path_join(name, "").text) == 0;
        if (item->kind == ITEM_FOLDER && (is_named || e->options.recursive))
            ok = show_inside(v, item->name, err);
        else
            show(v, item);
    }
    inventory_fini(&found);
    return ok;
}

static bool list(struct errand *e, struct err *err)
{
    struct view v = {e, (e->options.recursive ? LIST_DEEP : 0U) |
                            (e->options.is_long && e->report ? LIST_CHECKSUMS : 0U)};
    errand_list(e, "items");
    for (size_t i = 0; i < MAX(e->count, 1); i++)
        if (!show_named(&v, e->count ? e->names[i] : NULL, err))
            return false;
    if (e->options.is_long && !e->report && e->count)
        printf("TOTAL: %s object%s, %s bytes\n", number_with_commas(v.objects).text,
               v.objects == 1 ? "" : "s", number_with_commas(v.bytes).text);
    return true;
}

static enum exit_status run(int argc, char **argv)
{
    return storage_verb_run(
        &(struct storage_verb){&storage_ls_command, errand_needs_uris, list, .takes_scheme = true},
        argc, argv);
}

static const struct flag flags[] = {
    {"long", NULL, "Also -l. With sizes and times, and with --json checksums.", FLAG_SWITCH,
     STORAGE_OPTION(is_long)},
    {"recursive", NULL, "Also -r. Every object below, in place of folders.", FLAG_SWITCH,
     STORAGE_OPTION(recursive)},
    {0},
};

const struct command storage_ls_command = {
    .name = "storage ls",
    .synopsis = "[URI...] [FLAGS]",
    .summary = "List buckets, or what is in one",
    .description = "Lists the project's buckets, what is in a folder, or what a pattern matches.\n"
                   "In a pattern, * and ? stay within a folder, and ** reaches below.\n",
    .examples = "  trainyard storage ls\n"
                "  trainyard storage ls s3://\n"
                "  trainyard storage ls --long gs://data/sales\n"
                "  trainyard storage ls 'gs://data/**.csv'\n",
    .groups = STORAGE_GROUPS(flags),
    .most_operands = SIZE_MAX,
    .run = run,
};
