#include "storage/services.h"

#include <pthread.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "storage/places.h"
#include "storage/variables.h"

#define MAX_IDLE_CLIENTS 32
#define DEFAULT_SILENCE_SECONDS 20

struct idle_clients {
    struct http_client *items[MAX_IDLE_CLIENTS];
    size_t count;
};

struct services {
    struct arena arena;
    char **variables;
    struct google *google;
    struct aws *aws;

    pthread_mutex_t lock;
    struct idle_clients idle[PLACE_S3 + 1];
};

struct services *services_new(char *const *variables)
{
    struct services *s = NEW(struct services);
    size_t count = 0;
    while (variables[count])
        count++;
    s->variables = arena_alloc(&s->arena, (count + 1) * sizeof *s->variables);
    for (size_t i = 0; i < count; i++)
        s->variables[i] = (char *)arena_copy(&s->arena, slice_of(variables[i])).data;
    s->google = google_new(s->variables);
    s->aws = aws_new(s->variables);
    pthread_mutex_init(&s->lock, NULL);
    return s;
}

void services_free(struct services *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < COUNT_OF(s->idle); i++)
        while (s->idle[i].count)
            http_client_free(s->idle[i].items[--s->idle[i].count]);
    google_free(s->google);
    aws_free(s->aws);
    pthread_mutex_destroy(&s->lock);
    arena_fini(&s->arena);
    free(s);
}

struct google *services_google(struct services *s)
{
    return s->google;
}

struct aws *services_aws(struct services *s)
{
    return s->aws;
}

/* Leaves `*seconds` alone if the variable is not set. */
static bool read_seconds(const struct services *s, const char *name, double *seconds,
                         struct err *err)
{
    const char *text = variable(s->variables, name);
    return !text || duration_parse(slice_of(text), seconds) ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s must be a length of time, such as 90s or 10m",
                   name);
}

static bool read_silence(const struct services *s, double *seconds, struct err *err)
{
    *seconds = DEFAULT_SILENCE_SECONDS;
    return read_seconds(s, "TRAINYARD_STORE_STALL", seconds, err);
}

double services_silence_seconds(const struct services *s)
{
    double seconds;
    struct err ignored; /* as no connection would have opened */
    return read_silence(s, &seconds, &ignored) ? seconds : 0;
}

static bool is_googles(const struct services *s, const char *uri)
{
    struct slice rest = slice_from(slice_of(uri), strlen(URI_SCHEME));
    struct slice bucket = slice_take_until(&rest, '/');
    struct slice list = slice_of(either(variable(s->variables, "TRAINYARD_GOOGLE_BUCKETS"), ""));
    while (list.size) {
        struct slice entry = slice_trim(slice_take_until(&list, ','));
        slice_take_prefix(&entry, SLICE(URI_SCHEME));
        slice_take_suffix(&entry, SLICE("/"));
        if (slice_equal(entry, SLICE("*")) || (entry.size && slice_equal(entry, bucket)))
            return true;
    }
    return false;
}

enum place place_of_name(const struct store *s, const char *name)
{
    if (s->servers_folder && slice_starts_with(slice_of(name), slice_of(s->servers_folder)))
        return PLACE_SERVER;
    if (is_gs_uri(name))
        return s->services && is_googles(s->services, name) ? PLACE_GOOGLE : PLACE_SERVER;
    return is_s3_uri(name) ? PLACE_S3 : PLACE_FOLDER;
}

static bool borrow_client(struct place_link *c, struct err *err)
{
    struct services *s = c->store.services;
    struct http_client_settings settings = {.is_foreign = true};
    if (!read_silence(s, &settings.silence_seconds, err) ||
        !read_seconds(s, "TRAINYARD_STORE_PATIENCE", &c->store.patience_seconds, err) ||
        !(c->place == PLACE_S3 ? aws_prepare(s->aws, &c->store, &settings, err)
                               : google_prepare(s->google, &c->store, &settings, err)))
        return false;
    pthread_mutex_lock(&s->lock);
    struct idle_clients *idle = &s->idle[c->place];
    c->store.client = idle->count ? idle->items[--idle->count] : http_client_new(&settings, err);
    pthread_mutex_unlock(&s->lock);
    return c->store.client != NULL;
}

bool place_connect(struct place_link *c, const struct store *s, const char *name, struct err *err)
{
    *c = (struct place_link){place_of_name(s, name), &gcs_driver, *s};
    switch (c->place) {
    case PLACE_FOLDER:
        c->driver = &folder_driver;
        return true;
    case PLACE_SERVER:
        c->store.services = NULL;
        return s->client || err_set(err, ERR_FAILED_PRECONDITION,
                                    "%s is not among the buckets that TRAINYARD_GOOGLE_BUCKETS "
                                    "names as Google's",
                                    name);
    case PLACE_S3:
        c->driver = &s3_driver;
        break;
    case PLACE_GOOGLE:
        break;
    }
    return s->services
               ? borrow_client(c, err)
               : err_set(err, ERR_UNIMPLEMENTED, "only gs:// can be used here, not %s", name);
}

void place_disconnect(struct place_link *c)
{
    if (c->place != PLACE_GOOGLE && c->place != PLACE_S3)
        return;
    struct services *s = c->store.services;
    pthread_mutex_lock(&s->lock);
    struct idle_clients *idle = &s->idle[c->place];
    if (idle->count < MAX_IDLE_CLIENTS)
        idle->items[idle->count++] = c->store.client;
    else
        http_client_free(c->store.client);
    pthread_mutex_unlock(&s->lock);
}
