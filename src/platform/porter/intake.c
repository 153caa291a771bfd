#include "platform/porter/intake.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/thread.h"
#include "platform/executor/wanted.h"
#include "platform/porter/selection.h"
#include "runner/protocol.h"
#include "storage/cache/node_cache.h"

#define MOST_THREADS 8
#define MOST_REPLACEMENTS 5
#define PROGRESS_SECONDS 30.0
#define NAMES_SHOWN 5

struct intake {
    const struct errand *errand;
    struct node_cache cache;
    struct inventory objects;
    json_t *sizes;
    uint64_t bytes;

    pthread_mutex_t lock; /* guards the rest */
    struct manifest *manifest;
    size_t next;
    double progress_due;
    struct err failure; /* its code is 0 until there is one */
};

/* The file counts as just read. A cleaner of scratch disks removes those that do not, and that
 * would pass for the replica's wish to remove the object. */
static bool fetch(struct intake *in, const struct store *store, const struct item *object,
                  struct stat *file, struct err *err)
{
    struct path path = errand_path(in->errand, object->name);
    int fd = open(path.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0777);
    if (fd < 0)
        return err_system(err, "cannot make a file for %s", object->name);
    struct timespec time = {object->update_time_us / 1000000,
                            object->update_time_us % 1000000 * 1000};
    bool ok =
        node_cache_fetch(&in->cache, store, object, (struct channel){fd, path.text}, err) &&
        ((futimens(fd, (struct timespec[]){{0, UTIME_NOW}, time}) == 0 && fstat(fd, file) == 0) ||
         err_system(err, "cannot write %s", path.text));
    close(fd);
    if (!ok)
        unlink(path.text);
    return ok;
}

/* It takes the newer version of one that is replaced meanwhile, and passes over one that goes. */
static bool stage(struct intake *in, const struct store *store, struct item object, struct err *err)
{
    if (!selection_make_parents(in->errand, object.name, err))
        return false;
    if (ends_in_slash(object.name))
        return true;
    struct stat file;
    double since = 0;
    for (int replacements = 0; !fetch(in, store, &object, &file, err);) {
        bool is_stale = err->code == ERR_ABORTED || err->code == ERR_DATA_LOSS;
        if (is_stale && replacements++ < MOST_REPLACEMENTS) {
            struct item now = {0};
            if (store_get(store, object.name, 0, &now, err))
                object = now;
            else if (err->code == ERR_NOT_FOUND)
                return true;
        } else if (!errand_may_retry(in->errand, err, &since)) {
            return false;
        }
    }
    pthread_mutex_lock(&in->lock);
    *manifest_twin(in->manifest, object.name) = twin_of(object.version, &file);
    pthread_mutex_unlock(&in->lock);
    return true;
}

static const struct item *take_next(struct intake *in)
{
    pthread_mutex_lock(&in->lock);
    const struct item *object =
        in->next < in->objects.count && !in->failure.code ? &in->objects.items[in->next++] : NULL;
    if (object && clock_seconds() > in->progress_due) {
        in->progress_due = clock_seconds() + PROGRESS_SECONDS;
        errand_say(PORTER_NOTICE, "Staging: %s of %s so far.",
                   number_of_bytes(in->cache.found_bytes + in->cache.fetched_bytes).text,
                   number_of_bytes(in->bytes).text);
    }
    pthread_mutex_unlock(&in->lock);
    return object;
}

static void *work(void *argument)
{
    struct intake *in = argument;
    struct store store;
    struct err err;
    bool ok = errand_connect(in->errand, &store, &err);
    for (const struct item *object; ok && (object = take_next(in));)
        ok = stage(in, &store, *object, &err);
    http_client_free(store.client);
    pthread_mutex_lock(&in->lock);
    if (!ok && !in->failure.code)
        in->failure = err;
    pthread_mutex_unlock(&in->lock);
    return NULL;
}

static bool stage_all(struct intake *in, struct err *err)
{
    pthread_t threads[MOST_THREADS];
    size_t count = 0;
    while (count + 1 < MIN(in->objects.count, MOST_THREADS) &&
           thread_start(&threads[count], "intake", work, in, err))
        count++;
    work(in);
    while (count)
        pthread_join(threads[--count], NULL);
    *err = in->failure;
    return !err->code;
}

static bool select_objects(struct intake *in, struct err *err)
{
    for (double since = 0; !selection_gather(in->errand, &in->objects, in->sizes, err);) {
        if (!errand_may_retry(in->errand, err, &since))
            return false;
        inventory_fini(&in->objects);
    }
    for (size_t i = 0; i < in->objects.count; i++)
        in->bytes += in->objects.items[i].size;
    return true;
}

static struct path list_names(const struct intake *in)
{
    struct path list = {""};
    const char *name;
    json_t *size;
    size_t count = 0;
    json_object_foreach(in->sizes, name, size)
        if (count++ < NAMES_SHOWN)
            list = path_format("%s%s%s (%s)", list.text, count > 1 ? ", " : "", name,
                               number_of_bytes((uint64_t)json_integer_value(size)).text);
    return count > NAMES_SHOWN ? path_format("%s and %zu more", list.text, count - NAMES_SHOWN)
                               : list;
}

static bool find_room(struct intake *in, struct err *err)
{
    const struct porter_plan *plan = &in->errand->plan;
    if (*plan->cache && in->bytes &&
        !(in->cache.shelf =
              shelf_open(&(struct shelf_settings){plan->cache, plan->cache_bytes}, err)))
        errand_say(PORTER_WARNING, "Nothing is cached on this machine: %s", err->message);
    node_cache_expect(&in->cache, &in->objects);
    if (node_cache_yield(&in->cache, plan->folder, in->bytes, "its inputs", err))
        return true;
    err_append(err, ". " STAGE_SKIP_VARIABLE " can leave out some of %s", list_names(in).text);
    return false;
}

static void report(const struct intake *in, double seconds)
{
    if (in->bytes)
        errand_say(PORTER_NOTICE, "Staged %s in %.1f s, with %s from this machine's cache: %s.",
                   number_of_bytes(in->bytes).text, seconds,
                   number_of_bytes(in->cache.found_bytes).text, list_names(in).text);
    if (!in->errand->plan.buckets.count)
        errand_say(PORTER_NOTICE, "/gcs holds only what the job names, in its command, arguments "
                                  "or variables. " STAGE_VARIABLE
                                  " can name more. What it writes there is stored as it goes.");
    if (in->cache.shelf)
        json_dump_file(in->sizes, path_format("%s" HELD_SUFFIX, in->errand->stem).text,
                       JSON_COMPACT);
}

bool intake_run(const struct errand *e, struct manifest *manifest, struct err *err)
{
    double began = clock_seconds();
    /* Servers may share nodes, and have projects of the same name. */
    struct slice authority = slice_of(e->server.authority_pem);
    struct path scope = path_format("%s at %016" PRIx64, e->plan.project,
                                    checksum_of(authority.data, authority.size));
    struct intake in = {e,
                        .cache.scope = scope.text,
                        .sizes = json_object(),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .manifest = manifest,
                        .progress_due = began + PROGRESS_SECONDS};
    bool ok = select_objects(&in, err) && find_room(&in, err) && stage_all(&in, err);
    if (ok)
        report(&in, clock_seconds() - began);
    shelf_close(in.cache.shelf);
    inventory_fini(&in.objects);
    json_decref(in.sizes);
    return ok;
}
