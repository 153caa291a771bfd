#include "storage/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/thread.h"
#include "storage/places.h"

void store_add_server(struct store *s, struct http_client *client, const char *url,
                      const char *project)
{
    s->client = client;
    s->url = url;
    s->project = project;
}

bool store_is_servers(const struct store *s, const char *name)
{
    return place_of_name(s, name) == PLACE_SERVER;
}

static bool hang_up(struct place_link *c, bool ok)
{
    place_disconnect(c);
    return ok;
}

bool store_list_buckets(const struct store *s, const char *scheme, struct inventory *out,
                        struct err *err)
{
    return is_scheme(scheme) ? store_list(s, scheme, 0, out, err)
                             : err_set(err, ERR_INVALID_ARGUMENT, "%s has no buckets", scheme);
}

bool store_make_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct place_link c;
    return place_connect(&c, s, uri, err) && hang_up(&c, c.driver->make_bucket(&c.store, uri, err));
}

bool store_remove_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct place_link c;
    return place_connect(&c, s, uri, err) &&
           hang_up(&c, c.driver->remove_bucket(&c.store, uri, err));
}

bool store_list_page(const struct store *s, const char *prefix, unsigned flags,
                     struct store_page *page, struct inventory *out, struct err *err)
{
    struct place_link c;
    return place_connect(&c, s, prefix, err) &&
           hang_up(&c, c.driver->list(&c.store, prefix, flags, page, out, err));
}

bool store_list(const struct store *s, const char *prefix, unsigned flags, struct inventory *out,
                struct err *err)
{
    struct store_page page = {.most = flags & LIST_ANY ? 1 : 0};
    size_t count = out->count;
    do {
        if (!store_list_page(s, prefix, flags, &page, out, err))
            return false;
    } while (*page.token && !(flags & LIST_ANY && out->count > count));
    return true;
}

bool store_get(const struct store *s, const char *uri, unsigned flags, struct item *object,
               struct err *err)
{
    struct place_link c;
    return place_connect(&c, s, uri, err) &&
           hang_up(&c, c.driver->get(&c.store, uri, flags, object, err));
}

bool store_remove(const struct store *s, const struct item *object, struct err *err)
{
    struct place_link c;
    return place_connect(&c, s, object->name, err) &&
           hang_up(&c, c.driver->remove(&c.store, object, err));
}

bool store_download(const struct store *s, const struct item *object, uint64_t offset,
                    uint64_t size, struct channel to, struct err *err)
{
    struct place_link c;
    return (place_connect(&c, s, object->name, err) &&
            hang_up(&c, c.driver->download(&c.store, object, offset, size, to, err))) ||
           err_wrap(err, "cannot download %s", object->name);
}

bool store_upload(const struct store *s, struct channel from, const char *uri,
                  struct version *version, struct err *err)
{
    struct place_link c;
    return (place_connect(&c, s, uri, err) &&
            hang_up(&c, c.driver->upload(&c.store, from, uri, version, err))) ||
           err_wrap(err, "cannot upload %s", uri);
}

bool store_check_upload(const struct store *s, const char *uri, struct err *err)
{
    struct place_link c;
    return (place_connect(&c, s, uri, err) &&
            hang_up(&c, c.driver->check_upload(&c.store, uri, err))) ||
           err_wrap(err, "cannot write %s", uri);
}

/* A download into a pipe, which an upload reads. */
struct pump {
    const struct store *store;
    const struct item *object;
    int fd;
    atomic_bool has_failed; /* set before the pipe closes, so that its end is not taken as whole */
    struct err err;
};

static void *run_pump(void *argument)
{
    struct pump *p = argument;
    p->has_failed = !store_download(p->store, p->object, 0, p->object->size,
                                    (struct channel){p->fd, "the copy"}, &p->err);
    close(p->fd);
    return NULL;
}

static bool copy_through_here(const struct store *s, const struct item *object, const char *to_uri,
                              struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_system(err, "cannot make a pipe");
    fcntl(ends[1], F_SETPIPE_SZ, (int)MIB);
    struct pump pump = {s, object, ends[1]};
    pthread_t thread;
    if (!thread_start(&thread, "pump", run_pump, &pump, err)) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    struct store sender = *s;
    sender.is_abandoned = &pump.has_failed;
    struct version version = ANY_VERSION;
    bool ok = store_upload(&sender, (struct channel){ends[0], object->name, object}, to_uri,
                           &version, err);
    close(ends[0]);
    pthread_join(thread, NULL);
    if (!ok && err->code == ERR_CANCELLED && pump.has_failed)
        *err = pump.err;
    return ok;
}

/* Some stores wrongly refuse the pin on a source that came in parts. A download settles it. */
bool store_copy(const struct store *s, const struct item *object, const char *to_uri,
                struct err *err)
{
    struct place_link c;
    if (!place_connect(&c, s, object->name, err))
        return false;
    bool is_within = c.place == place_of_name(s, to_uri) && c.driver->copy &&
                     object->size <= c.driver->most_copied_bytes;
    if (hang_up(&c, is_within && c.driver->copy(&c.store, object, to_uri, err)))
        return true;
    if (is_within && (c.place != PLACE_S3 || err->code != ERR_ABORTED))
        return false;
    /* A large object takes its checksum into S3 only if that is known from the start. */
    struct item now;
    bool has_learnt = !object->has_crc32c && is_s3_uri(to_uri) && object->size >= s->chunk_bytes &&
                      store_get(s, object->name, LIST_CHECKSUMS, &now, err) &&
                      version_equal(now.version, object->version);
    return copy_through_here(s, has_learnt ? &now : object, to_uri, err);
}
