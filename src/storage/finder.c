#include "storage/finder.h"

#include <sys/stat.h>

#include "storage/wildcard.h"

bool find_is_folder(const struct store *s, const char *name, bool *is_folder, struct err *err)
{
    if (!is_uri(name)) {
        *is_folder = file_is_folder(name);
        return true;
    }
    struct inventory some = {0};
    bool ok = store_list(s, path_join(name, "").text, LIST_ANY, &some, err);
    *is_folder = some.count || uri_is_bucket(name);
    inventory_fini(&some);
    return ok;
}

bool find_inside(const struct store *s, const char *folder, unsigned flags, struct inventory *out,
                 struct err *err)
{
    struct walk_rules rules = {flags & LIST_DEEP ? SIZE_MAX : 1};
    bool ok = is_uri(folder) ? store_list(s, folder, flags, out, err)
                             : inventory_walk(out, folder, &rules, err);
    inventory_sort(out);
    return ok;
}

static bool add_file(const struct store *s, const char *name, unsigned flags, struct inventory *out,
                     struct err *err)
{
    struct item item = {name};
    struct stat status;
    if (is_uri(name)) {
        if (ends_in_slash(name) || uri_is_bucket(name))
            return true;
        if (!store_get(s, name, flags, &item, err))
            return err->code == ERR_NOT_FOUND;
    } else {
        if (stat(name, &status) != 0)
            return has_wildcard(name) || err_system(err, "cannot open %s", name);
        if (S_ISDIR(status.st_mode))
            return true;
        item.size = (uint64_t)status.st_size;
    }
    return inventory_add(out, item, err);
}

static bool add_folder(const struct store *s, const char *name, struct inventory *out,
                       struct err *err)
{
    bool is_folder;
    return find_is_folder(s, name, &is_folder, err) &&
           (!is_folder ||
            inventory_add(out, (struct item){path_join(name, "").text, ITEM_FOLDER}, err));
}

static bool list_candidates(const struct store *s, const char *pattern, unsigned flags,
                            struct inventory *out, struct err *err)
{
    struct path start = path_format("%.*s", (int)wildcard_offset(pattern), pattern);
    size_t depth = wildcard_depth(pattern);
    if (is_uri(pattern))
        return store_list(s, start.text, depth > 1 ? flags | LIST_DEEP : flags, out, err);
    start.text[path_name(start.text) - start.text] = '\0';
    return (*start.text && !file_is_folder(start.text)) ||
           inventory_walk(out, start.text, &(struct walk_rules){depth}, err);
}

/* The item, or a folder on the way to it. Two stars match only files, as they reach them all. */
static bool add_if_matching(const char *pattern, const struct item *item, struct inventory *out,
                            struct err *err)
{
    const char *name = item->name;
    for (const char *slash = name + wildcard_offset(pattern);
         !strstr(pattern, "**") && (slash = strchr(slash, '/')); slash++) {
        if (!wildcard_matches(pattern, slice_between(name, slash + ends_in_slash(pattern))))
            continue;
        struct path folder = path_format("%.*s/", (int)(slash - name), name);
        return (out->count && strcmp(out->items[out->count - 1].name, folder.text) == 0) ||
               inventory_add(out, (struct item){folder.text, ITEM_FOLDER}, err);
    }
    return item->kind != ITEM_FILE || !wildcard_matches(pattern, slice_of(name)) ||
           inventory_add(out, *item, err);
}

static bool add_matches(const struct store *s, const char *pattern, unsigned flags,
                        struct inventory *out, struct err *err)
{
    struct inventory candidates = {0};
    struct slice start = {pattern, wildcard_offset(pattern)};
    bool ok = list_candidates(s, pattern, flags, &candidates, err);
    for (size_t i = 0; ok && i < candidates.count; i++)
        if (slice_starts_with(slice_of(candidates.items[i].name), start))
            ok = add_if_matching(pattern, &candidates.items[i], out, err);
    inventory_fini(&candidates);
    inventory_sort(out);
    return ok;
}

bool find_named(const struct store *s, const char *name, unsigned flags, struct inventory *out,
                struct err *err)
{
    flags &= LIST_CHECKSUMS;
    return add_file(s, name, flags, out, err) && (out->count || add_folder(s, name, out, err)) &&
           (out->count || !has_wildcard(name) || add_matches(s, name, flags, out, err)) &&
           (out->count ||
            err_set(err, ERR_NOT_FOUND,
                    has_wildcard(name) ? "nothing matches %s" : "there is no object or folder %s",
                    name));
}
