#include "platform/api/storage/outflow.h"

#include <unistd.h>

#include "base/log.h"
#include "platform/bucket/draft.h"

/* Windows double, so that the first byte comes soon and later requests are few. */
#define FIRST_WINDOW_BYTES (4 * MIB)
#define LAST_WINDOW_BYTES (64 * MIB)

struct outflow {
    struct exchange *exchange;
    const struct bucket *bucket;
    struct object object;
    int fd;
    struct byte_range unfetched;
    uint64_t total_bytes;

    struct draft window; /* only its file is used */
    uint64_t window_bytes, sent_bytes;
};

static void clean_up(void *context)
{
    struct outflow *o = context;
    draft_discard(&o->window);
    if (o->fd >= 0)
        close(o->fd);
}

static bool add_to_window(void *context, struct slice piece, struct err *err)
{
    return file_write_all(((struct outflow *)context)->window.fd, piece, "the download", err);
}

static bool fetch_window(struct outflow *o, struct err *err)
{
    uint64_t offset = (uint64_t)o->unfetched.offset;
    o->window_bytes = MIN(CLAMP(2 * o->window_bytes, FIRST_WINDOW_BYTES, LAST_WINDOW_BYTES),
                          (uint64_t)o->unfetched.size);
    o->sent_bytes = 0;
    o->unfetched.offset += (int64_t)o->window_bytes;
    o->unfetched.size -= (int64_t)o->window_bytes;
    return (lseek(o->window.fd, 0, SEEK_SET) == 0 || err_system(err, "cannot keep the download")) &&
           object_read(o->bucket, &o->object, o->fd, offset, o->window_bytes,
                       (struct sink){add_to_window, o}, err);
}

static bool fill(void *context, char *room, size_t size)
{
    struct outflow *o = context;
    while (size) {
        struct err err;
        if (o->sent_bytes == o->window_bytes && !fetch_window(o, &err)) {
            log_warning("a download was cut short: %s", err.message);
            return false;
        }
        ssize_t got = pread(o->window.fd, room, MIN(size, o->window_bytes - o->sent_bytes),
                            (off_t)o->sent_bytes);
        if (got <= 0)
            return false;
        o->sent_bytes += (uint64_t)got;
        room += got;
        size -= (size_t)got;
    }
    return true;
}

struct outflow *outflow_open(struct exchange *x, const struct bucket *bucket,
                             const struct object *object, int fd, struct byte_range range,
                             struct err *err)
{
    struct outflow *o = arena_alloc(exchange_arena(x), sizeof *o);
    *o = (struct outflow){x, bucket, *object, fd, range, (uint64_t)range.size};
    o->object.attributes = NULL;
    if (!bucket || !bucket->backing)
        return o;
    exchange_defer(x, clean_up, o);
    bool is_bodiless = range.size == 0 || strcmp(exchange_head(x)->method, "HEAD") == 0;
    return is_bodiless || (draft_open(&o->window, bucket->store, err) && fetch_window(o, err))
               ? o
               : NULL;
}

void outflow_respond(struct outflow *o, unsigned status, const char *content_type)
{
    if (o->bucket && o->bucket->backing)
        exchange_respond_pieces(o->exchange, status, content_type, o->total_bytes, fill, o);
    else if (o->fd < 0)
        exchange_respond(o->exchange, status, content_type, SLICE(""));
    else
        exchange_respond_file(o->exchange, status, content_type, o->fd,
                              (uint64_t)o->unfetched.offset, o->total_bytes);
}
