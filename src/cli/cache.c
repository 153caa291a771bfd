#include "cli/cache.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/number.h"
#include "base/strset.h"
#include "cli/grid.h"
#include "cli/site.h"
#include "platform/executor/outpost/camp.h"
#include "platform/executor/staging_config.h"
#include "platform/site/home.h"
#include "storage/cache/node_cache.h"

#define FOLDERS_SHOWN 20

struct options {
    const char *folder;
    struct site_options site;
    bool json;
};

/* Empty if there is to be none. A job's own folders go with it, so it has none unless it is told.
 */
static bool find_commands_cache(struct path *folder, struct err *err)
{
    const char *chosen = getenv(DATA_CACHE_VARIABLE);
    *folder = path_format("%s", chosen && strcmp(chosen, "off") != 0 ? chosen : "");
    if ((chosen && *chosen) || getenv("TRAINYARD_ATTEMPT"))
        return true;
    if (!user_folder_find(USER_CACHE, folder, err))
        return false;
    *folder = path_join(folder->text, OBJECTS_FOLDER);
    return true;
}

static bool find_commands_limit(uint64_t *bytes, struct err *err)
{
    const char *text = getenv(DATA_CACHE_SIZE_VARIABLE);
    double gib = 0;
    if (text && *text && (!number_parse(slice_of(text), &gib) || gib < 0 || gib > MOST_CACHE_GIB))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       DATA_CACHE_SIZE_VARIABLE " must be a number of GiB");
    *bytes = (uint64_t)(gib * (double)GIB);
    return true;
}

/* A name and a version mean one object only at one service. And to list it is not always to be
 * allowed to read it, so each identity has a scope of its own. */
static struct path scope_of_services(void)
{
    static const char *const variables[] = {"AWS_ENDPOINT_URL",
                                            "AWS_ENDPOINT_URL_S3",
                                            "AWS_CA_BUNDLE",
                                            "AWS_PROFILE",
                                            "AWS_ROLE_ARN",
                                            "AWS_ACCESS_KEY_ID",
                                            "TRAINYARD_GOOGLE_ENDPOINT",
                                            "TRAINYARD_GOOGLE_CREDENTIALS"};
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        sum = checksum_chain(sum, value ? value : "", value ? strlen(value) : 0);
    }
    return path_format("identity %016" PRIx64, sum);
}

struct shelf *cache_open_for(const struct store *store, const char *uri, struct path *scope)
{
    bool is_servers = store_is_servers(store, uri);
    if (is_servers && slice_starts_with(slice_of(store->url), SLICE("http://")))
        return NULL; /* it is on this machine, as is its disk */
    *scope = is_servers ? path_format("%s at %s", store->project, store->url) : scope_of_services();
    struct path folder;
    struct shelf_settings settings = {folder.text};
    struct shelf *shelf = NULL;
    struct err err;
    if (!find_commands_cache(&folder, &err) || !find_commands_limit(&settings.most_bytes, &err) ||
        (*folder.text && !(shelf = shelf_open(&settings, &err))))
        log_warning("downloads are not cached: %s", err.message);
    return shelf;
}

static void add_shelf(struct strset *shelves, const char *folder)
{
    if (*folder && shelf_is_in(folder))
        strset_add(shelves, slice_of(folder));
}

static void add_shelves_under(struct strset *shelves, const char *cache)
{
    add_shelf(shelves, path_join(cache, OBJECTS_FOLDER).text);
    struct path projects = path_join(cache, TRAINERS_OBJECTS_FOLDER);
    DIR *listing = opendir(projects.text);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (*entry->d_name != '.')
            add_shelf(shelves, path_join(projects.text, entry->d_name).text);
    closedir(listing);
}

static bool add_shelves_of_site(struct strset *shelves, const struct site_plan *plan,
                                struct err *err)
{
    add_shelves_under(shelves, plan->cache.text);
    struct node_config node;
    struct camp camp;
    if (!plan->remote.section)
        return true;
    if (!node_config_read(json_object_get(plan->remote.section, "node"), &node, err))
        return false;
    if (camp_choose_ground(&camp, &node, &(struct err){0})) /* this may be no node */
        add_shelves_under(shelves, camp.cache.text);
    return true;
}

static bool find_shelves(const struct options *o, struct strset *shelves, struct err *err)
{
    if (o->folder) {
        add_shelf(shelves, o->folder);
        add_shelves_under(shelves, o->folder);
        return file_is_folder(o->folder) ||
               err_set(err, ERR_NOT_FOUND, "there is no folder %s", o->folder);
    }
    struct path own;
    if (!find_commands_cache(&own, err))
        return false;
    add_shelf(shelves, own.text);
    struct site_plan plan;
    bool ok = site_plan_init(&plan, &o->site, err) && add_shelves_of_site(shelves, &plan, err);
    site_plan_fini(&plan);
    return ok;
}

/* Adds {"folder", "bytes", "contents"}, as it was before any clearing. */
static bool survey(const char *folder, bool clears, json_t *caches, struct err *err)
{
    struct shelf *shelf = shelf_open(&(struct shelf_settings){folder}, err);
    if (!shelf)
        return false;
    json_t *contents = node_cache_describe(shelf);
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(contents); i++)
        bytes += json_get_count(json_array_get(contents, i), "bytes");
    json_array_append_new(caches, json_pack("{so so so}", "folder", json_of_slice(slice_of(folder)),
                                            "bytes", json_of_count(bytes), "contents", contents));
    bool ok = !clears || shelf_clear(shelf, err);
    shelf_close(shelf);
    return ok;
}

static void print_cache(const json_t *cache, bool was_cleared)
{
    const json_t *contents = json_object_get(cache, "contents");
    struct grid grid = GRID("rll");
    grid_add(&grid, "%s", number_of_bytes(json_get_count(cache, "bytes")).text);
    grid_add(&grid, "%s %s", was_cleared ? "removed from" : "in", json_get_string(cache, "folder"));
    grid_add(&grid, "%s", "");
    for (size_t i = 0; !was_cleared && i < MIN(json_array_size(contents), FOLDERS_SHOWN); i++) {
        const json_t *part = json_array_get(contents, i);
        grid_add(&grid, "%s", number_of_bytes(json_get_count(part, "bytes")).text);
        grid_add(&grid, "  %s", json_get_string(part, "folder"));
        grid_add(&grid, "%s", json_get_string(part, "scope"));
    }
    grid_print(&grid, stdout);
    if (!was_cleared && json_array_size(contents) > FOLDERS_SHOWN)
        log_info("--json lists %zu smaller folders too.",
                 json_array_size(contents) - FOLDERS_SHOWN);
}

static enum exit_status run(const struct command *command, bool clears, int argc, char **argv)
{
    struct options o = {.site.port = SITE_PORT_UNSET};
    struct operands operands;
    if (!command_parse(command, argc, argv, &o, &operands))
        return EXIT_USAGE;
    struct strset shelves = {0};
    struct err err;
    json_t *caches = json_array();
    bool ok = find_shelves(&o, &shelves, &err);
    for (uint32_t i = 0; ok && i < shelves.count; i++)
        ok = survey(shelves.items[i].data, clears, caches, &err);
    if (ok && o.json)
        command_print_json(json_pack("{sO}", "caches", caches));
    else if (ok && !shelves.count)
        log_info("Nothing is cached on this machine.");
    for (size_t i = 0; ok && !o.json && i < json_array_size(caches); i++)
        print_cache(json_array_get(caches, i), clears);
    json_decref(caches);
    strset_fini(&shelves);
    return ok ? EXIT_DONE : command_failed(&err);
}

static const struct command show_command, clear_command;

static enum exit_status show(int argc, char **argv)
{
    return run(&show_command, false, argc, argv);
}

static enum exit_status clear(int argc, char **argv)
{
    return run(&clear_command, true, argc, argv);
}

static const struct flag flags[] = {
    {"dir", "DIR", "Only the cache in this folder, such as a node's executor.node.cache.",
     FLAG_TEXT, offsetof(struct options, folder)},
    {"home", "DIR", "The server's home, if it is not the usual one.", FLAG_TEXT,
     offsetof(struct options, site.home)},
    {"json", NULL, "Print one JSON object.", FLAG_SWITCH, offsetof(struct options, json)},
    {0},
};

static const struct flag_group groups[] = {{"Flags", flags}, {0}};

static const struct command show_command = {
    .name = "cache show",
    .synopsis = "[FLAGS]",
    .summary = "List what is cached, the largest folders first",
    .description = "Lists the copies of objects that your commands and the server's jobs keep on\n"
                   "this machine.\n",
    .examples = "  trainyard cache show\n"
                "  srun --nodelist n7 trainyard cache show --dir /scratch/trainyard/cache\n",
    .groups = groups,
    .run = show,
};

static const struct command clear_command = {
    .name = "cache clear",
    .synopsis = "[FLAGS]",
    .summary = "Remove what is cached",
    .description = "Removes those copies. It is safe while jobs run.\n",
    .examples = "  trainyard cache clear\n",
    .groups = groups,
    .run = clear,
};

const struct command cache_command = {
    .name = "cache",
    .synopsis = "VERB [FLAGS]",
    .summary = "Show or clear this machine's copies of objects",
    .description = "Data that is read from a bucket elsewhere is kept for the next job.\n",
    .examples = "  trainyard cache show\n",
    .verbs = (const struct command *const[]){&show_command, &clear_command, NULL},
};
