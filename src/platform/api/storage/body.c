#include "platform/api/storage/body.h"

#include "base/text.h"
#include "platform/api/storage/gunzip.h"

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

    const char *encoding = encoding_of(r);
    if (encoding && !slice_is_word(slice_of(encoding), "gzip")) {
        err_format(&s->err, ERR_INVALID_ARGUMENT, "the Content-Encoding may be gzip, not \"%s\"",
                   text_shown(slice_of(encoding)).text);
        reader->finish(context, false, &s->err);
        return;
    }
    if (encoding) {
        s->gunzip = gunzip_new(reader->take, context);
        exchange_defer(r->call->exchange, clean_up_stream, s);
    }
    exchange_stream(r->call->exchange, &sink, s);
}

struct collector {
    struct storage_request *request;
    void (*resume)(struct storage_request *r, struct slice body);
    struct buf body;
};

static bool collect_piece(void *context, struct slice piece, struct err *err)
{
    struct buf *body = &((struct collector *)context)->body;
    buf_add(body, piece);
    return !body->failed ||
           err_set(err, ERR_INVALID_ARGUMENT, "the body is larger than %zu MiB", body->limit / MIB);
}

static void finish_collecting(void *context, bool ok, struct err *err)
{
    struct collector *c = context;
    if (ok)
        c->resume(c->request, buf_slice(&c->body));
    else
        request_answer(c->request, false, err);
}

static void clean_up_collector(void *context)
{
    buf_fini(&((struct collector *)context)->body);
}

void body_collect(struct storage_request *r, size_t limit_bytes,
                  void (*resume)(struct storage_request *r, struct slice body))
{
    static const struct body_reader reader = {collect_piece, finish_collecting};
    struct collector *c = arena_alloc(r->call->arena, sizeof *c);
    *c = (struct collector){r, resume, BUF_WITH_LIMIT(limit_bytes)};
    exchange_defer(r->call->exchange, clean_up_collector, c);
    body_stream(r, &reader, c);
}
