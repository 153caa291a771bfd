#include "platform/executor/gcs_view.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#include "platform/executor/paths.h"
#include "platform/executor/variables.h"
#include "platform/executor/wanted.h"
#include "runner/protocol.h"
#include "shim/gcs.h"

#define LINKS_SUFFIX ".links"

struct layout {
    struct arena *arena;
    struct replica_places *places;
    const char *own;     /* the porter's folder */
    const char *project; /* by way of the lease, if there is one */
    const char *links;   /* a folder with one for each bucket; NULL if `project` will do */
    struct words carried;
};

/* Takes the set. */
static struct words words_of(struct arena *arena, struct strset *names)
{
    struct words words = {0};
    for (uint32_t i = 0; i < names->count; i++)
        words_add(arena, &words, arena_copy(arena, names->items[i]).data);
    strset_fini(names);
    return words;
}

static struct words named_by(struct arena *arena, const struct replica_plan *replica,
                             const char *variable)
{
    struct strset names = {0};
    wanted_by_text(slice_of(word_format(arena, " %s", json_get_string(replica->env, variable))),
                   &names);
    return words_of(arena, &names);
}

static bool plan_client(struct arena *arena, const struct host *host, struct porter_plan *porter,
                        struct err *err)
{
    const struct staging_config *config = &host->staging;
    porter->client = staging_config_client(config);
    const char *program = staging_config_program(config, arena, host->search_path);
    if (!program)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "%s is not installed on its machine; see staging.program", porter->client);
    words_add(arena, &porter->client_command, program);
    words_add_strings(arena, &porter->client_command, config->options);
    return true;
}

static bool plan_porter(const struct layout *l, const struct host *host, const char *cache,
                        const struct replica_plan *replica, struct err *err)
{
    const struct staging_config *config = &host->staging;
    struct strset wanted = {0};
    wanted_by_replica(replica, &wanted);
    l->places->porter = (struct porter_plan){
        .program = host->program,
        .folder = l->own,
        .credentials = l->places->shared,
        .project = l->places->project_id,
        .buckets = l->carried,
        .wanted = words_of(l->arena, &wanted),
        .declared = named_by(l->arena, replica, STAGE_VARIABLE),
        .skipped = named_by(l->arena, replica, STAGE_SKIP_VARIABLE),
        .cache = config->has_cache ? cache : "",
        .cache_bytes = (uint64_t)(config->cache_gib * (double)GIB),
        .sync_seconds = config->sync_seconds,
    };
    bool mounts =
        host->settings.gcs == GCS_MOUNTED || (host->settings.gcs == GCS_SHARED && config->client);
    return !mounts || plan_client(l->arena, host, &l->places->porter, err);
}

static bool lay_bucket(struct layout *l, const char *name, struct err *err)
{
    const struct gang_plan *gang = l->places->gang;
    const json_t *backing = json_object_get(gang->backed_buckets, name);
    const char *source = json_string_value(json_object_get(backing, "folder"));
    if (backing && !source) {
        words_add(l->arena, &l->carried, name);
        source = word_format(l->arena, "%s/%s", l->own, name);
    } else if (!source) {
        source = word_format(l->arena, "%s/%s", l->places->buckets, name);
    }
    if (backing || gang->lease) /* a backing is not looked at, as its server may hang */
        WORDS_ADD(l->arena, &l->places->bucket_mounts,
                  json_is_true(json_object_get(backing, "readOnly")) ? MOUNT_READ_AS_OWNER
                                                                     : MOUNT_WRITE,
                  source, word_format(l->arena, GCS "/%s", name));
    return !l->links ||
           symlink(backing ? source : path_join(l->project, name).text,
                   path_join(l->links, name).text) == 0 ||
           errno == EEXIST || err_system(err, "cannot make a link in %s", l->links);
}

static bool lay_buckets(struct layout *l, struct err *err)
{
    struct replica_places *places = l->places;
    const char *lease = places->gang->lease;
    const char *top =
        lease ? word_format(l->arena, "%s/" LEASE_MOUNT_POINTS, lease) : places->buckets;
    l->project = lease ? word_format(l->arena, "%s/" LEASE_LINK, lease) : places->buckets;
    if (places->gang->backed_buckets)
        l->links = word_format(l->arena, "%s" LINKS_SUFFIX, places->stem);
    WORDS_ADD(l->arena, &places->bucket_mounts, lease ? MOUNT_READ : MOUNT_WRITE, top, GCS);
    DIR *listing = opendir(top);
    if (!listing)
        return err_system(err, "cannot read %s", top);
    bool ok = !l->links || folder_create(l->links, err);
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = *entry->d_name == '.' ||
             !path_is_plain_folder(path_join(places->buckets, entry->d_name).text) ||
             lay_bucket(l, word_format(l->arena, "%s", entry->d_name), err);
    closedir(listing);
    places->buckets = l->links ? l->links : l->project;
    return ok;
}

bool gcs_view_make(struct arena *arena, const struct host *host, const char *cache,
                   const struct replica_plan *replica, struct replica_places *places,
                   struct err *err)
{
    /* One of our own model servers has no credential, and reads no bucket. */
    if (replica->only_pulls || !file_exists(path_join(places->shared, "token").text) ||
        (replica->http_port && !json_object_get(replica->env, "TRAINYARD_TOKEN")))
        return true;
    struct layout l = {arena, places, word_format(arena, "%s" BUCKETS_SUFFIX, places->stem)};
    bool is_shared = host->settings.gcs == GCS_SHARED;
    if (is_shared && (places->gang->lease || places->gang->backed_buckets) && !lay_buckets(&l, err))
        return false;
    if (is_shared && !l.carried.count)
        return true;
    if (!is_shared)
        places->buckets = l.own;
    return folder_create(l.own, err) && plan_porter(&l, host, cache, replica, err);
}
