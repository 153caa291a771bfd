/* Many requests in one, each a part of a multipart body. They are all read first, so a broken batch
 * does nothing; then each runs in turn, as the batch's caller, and fails or succeeds alone. */
#include "base/entropy.h"
#include "platform/api/storage/body.h"
#include "platform/api/storage/multipart.h"
#include "platform/api/storage/routes.h"

#define MAX_REQUESTS 1000 /* Python's client sends up to this many */
#define MAX_BODY_BYTES (10 * MIB)
#define MAX_ANSWER_BYTES (32 * MIB) /* once past this, the remaining requests are not run */

struct batch {
    struct call *call;
    struct buf text; /* the parts, one after another */
    struct {
        struct slice id;
        size_t offset;
    } parts[MAX_REQUESTS + 1];
    size_t count;
};

static bool begin_part(void *context, struct slice headers, struct err *err)
{
    struct batch *b = context;
    if (b->count == MAX_REQUESTS)
        return err_set(err, ERR_INVALID_ARGUMENT, "a batch may have %d requests", MAX_REQUESTS);
    struct slice id = mime_header(headers, "Content-ID");
    slice_take_prefix(&id, SLICE("<"));
    slice_take_suffix(&id, SLICE(">"));
    b->parts[b->count].id = arena_copy(b->call->arena, slice_take_until(&id, '\r'));
    b->parts[b->count++].offset = b->text.size;
    return true;
}

static bool add_to_part(void *context, struct slice piece, struct err *err)
{
    struct batch *b = context;
    buf_add(&b->text, piece);
    return buf_check(&b->text, "the batch", err);
}

static bool split(struct batch *b, const char *content_type, struct slice body, struct err *err)
{
    static const struct multipart_events events = {begin_part, add_to_part};
    struct multipart m;
    bool ok = multipart_init(&m, content_type, &events, b, err) && multipart_add(&m, body, err) &&
              multipart_end(&m, err);
    multipart_fini(&m);
    b->parts[b->count].offset = b->text.size;
    return ok && (b->count || err_set(err, ERR_INVALID_ARGUMENT, "the batch has no requests"));
}

/* Takes the request line and the headers, and leaves the body. */
static bool read_head(struct storage_request *r, struct slice *text, struct err *err)
{
    struct arena *arena = r->call->arena;
    struct slice line = slice_trim(slice_take_until(text, '\n'));
    r->method = arena_copy(arena, slice_take_until(&line, ' ')).data;
    struct slice target = slice_take_until(&line, ' ');
    if (slice_take_prefix(&target, SLICE("https://")) ||
        slice_take_prefix(&target, SLICE("http://")))
        while (target.size && *target.data != '/')
            target = slice_from(target, 1);
    r->path = arena_copy(arena, slice_take_until(&target, '?')).data;
    if (!mime_take_headers(text, &r->batched_headers)) {
        r->batched_headers = *text;
        *text = SLICE("");
    }
    return parameters_parse(arena, target, &r->query, err);
}

static bool run(struct storage_request *r, struct slice text, struct err *err)
{
    if (!read_head(r, &text, err) || !route_find(r, err))
        return false;
    if (!r->route->handle)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "uploads, downloads and batches cannot be batched");
    if (text.size > REQUEST_MAX_JSON_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "the body is larger than 1 MiB");
    return route_admit(r, err) && request_read_json(r, text, err) && r->route->handle(r, err);
}

static void add_answer(struct buf *out, struct slice id, unsigned status, const json_t *body)
{
    char *text = body ? json_dumps(body, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    buf_printf(out, "\r\nContent-Type: application/http\r\n");
    if (id.size)
        buf_printf(out, "Content-ID: <response-%s>\r\n", id.data);
    buf_printf(out,
               "\r\nHTTP/1.1 %u %s\r\nContent-Type: application/json; charset=UTF-8\r\n"
               "Content-Length: %zu\r\n\r\n%s\r\n",
               status, status < 300 ? "OK" : "Failed", text ? strlen(text) : 0, text ? text : "");
    free(text);
}

static void answer_part(const struct batch *b, size_t index, struct buf *out)
{
    const char *text = buf_slice(&b->text).data;
    struct storage_request r;
    request_init(&r, b->call);
    struct err err;
    bool ok =
        out->size < MAX_ANSWER_BYTES
            ? run(&r,
                  slice_between(text + b->parts[index].offset, text + b->parts[index + 1].offset),
                  &err)
            : err_set(&err, ERR_UNAVAILABLE, "the batch's answer is full; send this again");
    unsigned status = r.reply ? 200 : 204;
    json_t *body = ok ? json_incref(r.reply) : storage_error_new(&err, &status);
    add_answer(out, b->parts[index].id, status, body);
    json_decref(body);
    request_fini(&r);
}

static void answer(struct storage_request *r, struct slice body)
{
    struct call *call = r->call;
    struct batch *b = arena_alloc(call->arena, sizeof *b);
    b->call = call;
    b->text = BUF_WITH_LIMIT(MAX_BODY_BYTES);
    struct err err;
    bool ok = split(b, request_header(r, "Content-Type"), body, &err);

    const char *boundary = call_format(call, "batch_%s", entropy_text().text);
    struct buf out = BUF_WITH_LIMIT(4 * MAX_ANSWER_BYTES);
    for (size_t i = 0; ok && i < b->count; i++) {
        buf_printf(&out, "--%s", boundary);
        answer_part(b, i, &out);
    }
    buf_printf(&out, "--%s--\r\n", boundary);
    buf_fini(&b->text);
    if (ok && buf_check(&out, "the batch's answer", &err))
        exchange_respond(call->exchange, 200,
                         call_format(call, "multipart/mixed; boundary=%s", boundary),
                         buf_slice(&out));
    else
        request_answer(r, false, &err);
    buf_fini(&out);
}

void storage_batch(struct storage_request *r)
{
    body_collect(r, MAX_BODY_BYTES, answer);
}
