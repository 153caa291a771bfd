#include "platform/api/storage/body.h"

#include "base/text.h"
#include "platform/api/storage/gunzip.h"
#include "platform/api/storage/routes.h"

struct stream {
    const struct body_reader *reader;
    void *context;
    struct gunzip *gunzip;
    bool ok;
    struct err err;
};

static const char *encoding_of(const struct storage_request *r)
{
    const char *encoding = request_header(r, "Content-Encoding");
    return encoding && *encoding && !slice_is_word(slice_of(encoding), "identity") ? encoding
                                                                                   : NULL;
}

static bool check_encoding(const struct storage_request *r, struct err *err)
{
    const char *encoding = encoding_of(r);
    return !encoding || slice_is_word(slice_of(encoding), "gzip") ||
           err_set(err, ERR_INVALID_ARGUMENT, "the Content-Encoding may be gzip, not \"%s\"",
                   text_shown(slice_of(encoding)).text);
}

int64_t body_size(const struct storage_request *r)
{
    return encoding_of(r) ? -1 : r->call->head->content_length;
}

static bool write_piece(void *context, struct slice piece)
{
    struct stream *s = context;
    s->ok = s->gunzip ? gunzip_add(s->gunzip, piece, &s->err)
                      : s->reader->take(s->context, piece, &s->err);
    return s->ok;
}

static void finish_stream(void *context)
{
    struct stream *s = context;
    s->reader->finish(s->context, s->ok && (!s->gunzip || gunzip_end(s->gunzip, &s->err)), &s->err);
}

static void clean_up_stream(void *context)
{
    gunzip_free(((struct stream *)context)->gunzip);
}

void body_stream(struct storage_request *r, const struct body_reader *reader, void *context)
{
    static const struct body_sink sink = {write_piece, finish_stream};
    struct stream *s = arena_alloc(r->call->arena, sizeof *s);
    *s = (struct stream){reader, context, .ok = true};

    if (!check_encoding(r, &s->err)) {
        reader->finish(context, false, &s->err);
        return;
    }
    if (encoding_of(r)) {
        s->gunzip = gunzip_new(reader->take, context);
        exchange_defer(r->call->exchange, clean_up_stream, s);
    }
    exchange_stream(r->call->exchange, &sink, s);
}

struct collector {
    struct storage_request *request;
    size_t limit_bytes;
    void (*resume)(struct storage_request *r, struct slice body);
};

static bool add_unpacked(void *context, struct slice piece, struct err *err)
{
    struct buf *body = context;
    buf_add(body, piece);
    return !body->failed ||
           err_set(err, ERR_INVALID_ARGUMENT, "the body is larger than %zu MiB once unpacked",
                   body->limit / MIB);
}

static bool unpack(struct slice packed, struct buf *out, struct err *err)
{
    struct gunzip *gunzip = gunzip_new(add_unpacked, out);
    bool ok = gunzip_add(gunzip, packed, err) && gunzip_end(gunzip, err);
    gunzip_free(gunzip);
    return ok;
}

/* The gateway caps the memory of bodies that are on their way. What they unpack to is outside that
 * cap, so it is held only while a worker is busy with it. */
static void finish_collecting(void *context, struct slice body)
{
    const struct collector *c = context;
    struct storage_request *r = c->request;
    bool is_packed = encoding_of(r);
    struct buf unpacked = BUF_WITH_LIMIT(c->limit_bytes);
    struct err err;
    if (route_confirm(r, &err) && (!is_packed || unpack(body, &unpacked, &err)))
        c->resume(r, is_packed ? buf_slice(&unpacked) : body);
    else
        request_answer(r, false, &err);
    buf_fini(&unpacked);
}

void body_collect(struct storage_request *r, size_t limit_bytes,
                  void (*resume)(struct storage_request *r, struct slice body))
{
    struct collector *c = arena_alloc(r->call->arena, sizeof *c);
    *c = (struct collector){r, limit_bytes, resume};
    struct err err;
    if (check_encoding(r, &err))
        exchange_collect(r->call->exchange, limit_bytes, finish_collecting, c);
    else
        request_answer(r, false, &err);
}
