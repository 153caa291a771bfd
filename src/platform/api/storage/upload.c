/* Uploads of one request: the bare bytes, or a multipart body of the metadata and then the bytes.
 */
#include "platform/api/storage/body.h"
#include "platform/api/storage/multipart.h"
#include "platform/api/storage/resources.h"
#include "platform/api/storage/routes.h"

/* Small, since the gateway does not count the memory of a body that streams. */
#define MAX_METADATA_BYTES (64 * KIB)

struct simple_upload {
    struct storage_request *request;
    struct object_plan plan;
    struct draft draft;

    struct multipart multipart;
    unsigned parts;
    struct buf metadata;
};

static void clean_up(void *context)
{
    struct simple_upload *u = context;
    draft_discard(&u->draft);
    json_decref(u->plan.attributes);
    multipart_fini(&u->multipart);
    buf_fini(&u->metadata);
}

static struct simple_upload *upload_new(struct storage_request *r)
{
    struct simple_upload *u = arena_alloc(r->call->arena, sizeof *u);
    *u = (struct simple_upload){r, .metadata = BUF_WITH_LIMIT(MAX_METADATA_BYTES)};
    exchange_defer(r->call->exchange, clean_up, u);
    return u;
}

static bool check_caller(struct simple_upload *u, struct err *err)
{
    struct storage_request *r = u->request;
    return request_allow(r, &r->bucket, u->plan.name, "storage.objects.create", err);
}

/* Refuses what it can before the bytes come. */
static bool begin_data(struct simple_upload *u, struct slice content_type, struct err *err)
{
    struct storage_request *r = u->request;
    int64_t size = body_size(r);
    return plan_read(r, content_type, &u->plan, err) && check_caller(u, err) &&
           object_check_write(&r->bucket, u->plan.name, &r->change, err) &&
           draft_check_space(request_store(r), (uint64_t)MAX(size, 0), err) &&
           draft_open(&u->draft, request_store(r), err);
}

static bool add_data(void *context, struct slice piece, struct err *err)
{
    return draft_add(&((struct simple_upload *)context)->draft, piece, err);
}

static void finish(void *context, bool ok, struct err *err)
{
    struct simple_upload *u = context;
    struct storage_request *r = u->request;
    struct object object = {0};
    ok = ok && check_caller(u, err) &&
         object_publish(&r->bucket, &u->plan, &u->draft, &r->change, &object, err);
    draft_discard(&u->draft); /* its room is free by the time the client hears */
    request_answer(r, reply_with_object(r, &r->bucket, &object, ok), err);
}

static bool begin_media(struct simple_upload *u, struct err *err)
{
    const struct storage_request *r = u->request;
    const char *kind = request_parameter(r, "uploadType"), *md5 = request_header(r, "Content-MD5");
    const char *type = request_header(r, "Content-Type");
    if (kind && strcmp(kind, "media") != 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "uploadType must be media, multipart or resumable");
    return (!md5 ||
            checksums_read_header(call_format(r->call, "md5=%s", md5), &u->plan.given, err)) &&
           begin_data(u, slice_of(type ? type : ""), err);
}

void storage_upload_media(struct storage_request *r)
{
    static const struct body_reader reader = {add_data, finish};
    struct simple_upload *u = upload_new(r);
    struct err err;
    if (begin_media(u, &err))
        body_stream(r, &reader, u);
    else
        request_answer(r, false, &err);
}

static bool wrong_parts(struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT,
                   "a multipart upload has two parts: the metadata in JSON, and then the data");
}

static bool begin_part(void *context, struct slice headers, struct err *err)
{
    struct simple_upload *u = context;
    struct slice transfer = mime_header(headers, "Content-Transfer-Encoding");
    if (slice_is_word(transfer, "base64") || slice_is_word(transfer, "quoted-printable"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a Content-Transfer-Encoding is not supported; send the bytes as they are");
    if (++u->parts == 1)
        return true;
    if (u->parts > 2)
        return wrong_parts(err);
    if (!request_read_json(u->request, buf_slice(&u->metadata), err))
        return err_wrap(err, "the first part");
    return begin_data(u, mime_header(headers, "Content-Type"), err);
}

static bool add_to_part(void *context, struct slice piece, struct err *err)
{
    struct simple_upload *u = context;
    if (u->parts == 2)
        return add_data(u, piece, err);
    buf_add(&u->metadata, piece);
    return !u->metadata.failed || err_set(err, ERR_INVALID_ARGUMENT,
                                          "the first part, the metadata, is larger than 64 KiB");
}

static bool add_multipart(void *context, struct slice piece, struct err *err)
{
    return multipart_add(&((struct simple_upload *)context)->multipart, piece, err);
}

static void finish_multipart(void *context, bool ok, struct err *err)
{
    struct simple_upload *u = context;
    finish(u, ok && multipart_end(&u->multipart, err) && (u->parts == 2 || wrong_parts(err)), err);
}

void storage_upload_multipart(struct storage_request *r)
{
    static const struct multipart_events events = {begin_part, add_to_part};
    static const struct body_reader reader = {add_multipart, finish_multipart};
    struct simple_upload *u = upload_new(r);
    struct err err;
    if (multipart_init(&u->multipart, request_header(r, "Content-Type"), &events, u, &err))
        body_stream(r, &reader, u);
    else
        request_answer(r, false, &err);
}
