#include "platform/bucket/backing.h"

#include <unistd.h>

#include "base/fields.h"
#include "base/mem.h"
#include "base/text.h"
#include "platform/bucket/hosted.h"
#include "platform/bucket/names.h"

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

/* A bucket's part of the section. */
struct entry {
    const char *store, *project;
    bool read_only;
    const char *endpoint, *key_file;
    const char *region, *addressing_style, *profile, *access_key_id, *secret_access_key;
};

#define SETTING(name, ...)                                                                         \
    {                                                                                              \
#name, .offset = offsetof(struct entry, name), __VA_ARGS__                                 \
    }
#define TEXT(name) SETTING(name, .kind = FIELD_TEXT)
#define COMMON                                                                                     \
    SETTING(store, .kind = FIELD_TEXT, .required = true), TEXT(project),                           \
        SETTING(read_only, .kind = FIELD_SWITCH)

static const struct field folder_settings[] = {COMMON, {0}};
static const struct field google_settings[] = {COMMON, TEXT(endpoint), TEXT(key_file), {0}};
static const struct field s3_settings[] = {
    COMMON,
    TEXT(endpoint),
    TEXT(region),
    TEXT(addressing_style),
    TEXT(profile),
    TEXT(access_key_id),
    TEXT(secret_access_key),
    {0},
};

/* An entry's credentials stand alone: a session token that the server happened to be started with
 * would spoil them. Without any, the server's variables apply. */
static struct services *services_of(const struct entry *e)
{
    const char *const given[][2] = {
        {"TRAINYARD_GOOGLE_BUCKETS", "*"},
        {*e->store == 's' ? "AWS_ENDPOINT_URL" : "TRAINYARD_GOOGLE_ENDPOINT", e->endpoint},
        {"AWS_ENDPOINT_URL_S3", e->endpoint}, /* or the server's own would outrank the entry's */
        {"GOOGLE_APPLICATION_CREDENTIALS", e->key_file},
        {"AWS_REGION", e->region},
        {"AWS_S3_ADDRESSING_STYLE", e->addressing_style},
        {"AWS_PROFILE", e->profile},
        {"AWS_ACCESS_KEY_ID", e->access_key_id},
        {"AWS_SECRET_ACCESS_KEY", e->secret_access_key},
        {"AWS_CA_BUNDLE", getenv("AWS_CA_BUNDLE")},
        {"HOME", getenv("HOME")},
    };
    size_t inherited = 0, count = 0;
    while (!e->key_file && !e->profile && !e->access_key_id && environ[inherited])
        inherited++;
    struct arena arena = {0};
    char **lines = arena_alloc(&arena, (COUNT_OF(given) + inherited + 1) * sizeof *lines);
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (!given[i][1])
            continue;
        struct path line = path_format("%s=%s", given[i][0], given[i][1]);
        lines[count++] = (char *)arena_copy(&arena, slice_of(line.text)).data;
    }
    memcpy(lines + count, environ, inherited * sizeof *lines);
    struct services *services = services_new(lines);
    arena_fini(&arena);
    return services;
}

static bool read_entry(const json_t *json, struct entry *e, struct err *err)
{
    struct slice rest = json_slice(json_object_get(json, "store"));
    const struct field *settings = slice_take_prefix(&rest, SLICE("s3://"))   ? s3_settings
                                   : slice_take_prefix(&rest, SLICE("gs://")) ? google_settings
                                                                              : folder_settings;
    bool is_named = settings == folder_settings ? rest.size > 1 && *rest.data == '/'
                                                : slice_take_until(&rest, '/').size > 0;
    if (!is_named)
        return invalid(err, "it needs a \"store\": s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, or a "
                            "folder's path that starts with /");
    if (settings != folder_settings && rest.size && !object_check_name(rest, err))
        return err_wrap(err, "the prefix of \"store\"");
    if (!fields_read(json, settings, e, err) || !project_check_id(slice_of(e->project), err))
        return false;
    if (!e->access_key_id != !e->secret_access_key)
        return invalid(err, "give both \"access_key_id\" and \"secret_access_key\", or neither");
    return !e->key_file || *e->key_file == '/' ||
           invalid(err, "\"key_file\" must be a path that starts with /");
}

bool backings_init(struct backings *all, const json_t *section, const char *default_project,
                   struct err *err)
{
    all->items = NEW_ARRAY(struct backing, json_object_size(section) + 1);
    const char *name;
    json_t *json;
    json_object_foreach((json_t *)section, name, json) {
        struct entry e = {.project = default_project};
        if (!bucket_check_name(slice_of(name), err) || !read_entry(json, &e, err))
            return err_wrap(err, "backed_buckets: %s", text_shown(slice_of(name)).text);
        struct slice place = slice_of(e.store);
        slice_take_suffix(&place, SLICE("/"));
        struct backing *b = &all->items[all->count++];
        *b = (struct backing){name, e.project, NULL, e.key_file, e.read_only};
        b->place = mem_copy_string(path_format("%.*s", (int)place.size, place.data).text);
        b->services = *e.store == '/' ? NULL : services_of(&e);
        pthread_mutex_init(&b->folders_lock, NULL);
    }
    return true;
}

void backings_fini(struct backings *all)
{
    for (size_t i = 0; i < all->count; i++) {
        struct backing *b = &all->items[i];
        services_free(b->services);
        free((char *)b->place);
        free(b->real_folder);
        pthread_mutex_destroy(&b->folders_lock);
    }
    free(all->items);
    *all = (struct backings){0};
}

struct backing *backings_find(const struct backings *all, struct slice bucket)
{
    for (size_t i = 0; i < all->count; i++)
        if (slice_equal(slice_of(all->items[i].bucket), bucket))
            return &all->items[i];
    return NULL;
}

json_t *backings_for_jobs(const struct backings *all, const char *project_id)
{
    json_t *buckets = NULL;
    for (size_t i = 0; i < all->count; i++) {
        const struct backing *b = &all->items[i];
        if (strcmp(b->project, project_id) != 0)
            continue;
        buckets = buckets ? buckets : json_object();
        json_object_set_new(buckets, b->bucket,
                            json_pack("{sb ss*}", "readOnly", b->is_read_only, "folder",
                                      b->services ? NULL : b->place));
    }
    return buckets;
}

bool backing_blame(const struct backing *backing, struct err *err)
{
    return err_wrap(err, "the bucket \"%s\" is kept in %s", backing->bucket, backing->place);
}

/* A folder that is away must not look like an empty bucket. The admin's own links are followed. */
static bool find_folder(struct backing *b, struct err *err)
{
    char *known = b->real_folder, *real = known ? known : realpath(b->place, NULL);
    if (!known && !atomic_compare_exchange_strong(&b->real_folder, &known, real))
        free(real);
    return (b->real_folder && file_is_folder(b->real_folder)) ||
           err_set(err, ERR_UNAVAILABLE, "no folder is there; is it mounted?");
}

bool backing_enter(struct backing *backing, struct err *err)
{
    if (!backing)
        return true;
    bool ok = ++backing->callers <= BACKING_MOST_CALLERS
                  ? backing->services || find_folder(backing, err)
                  : err_set(err, ERR_UNAVAILABLE,
                            "%d requests are waiting for it already; try again shortly",
                            BACKING_MOST_CALLERS);
    return ok || backing_leave(backing, backing_blame(backing, err));
}

bool backing_leave(struct backing *backing, bool ok)
{
    if (backing)
        backing->callers--;
    return ok;
}

static bool check_folder(struct backing *b, struct err *err)
{
    return access(b->real_folder, R_OK | X_OK | (b->is_read_only ? 0 : W_OK)) == 0 ||
           err_system(err, "cannot %s it", b->is_read_only ? "read" : "read and write") ||
           backing_blame(b, err);
}

bool backing_check(struct backing *backing, struct err *err)
{
    return backing_enter(backing, err) &&
           backing_leave(backing, (backing->services ? hosted_check : check_folder)(backing, err));
}
