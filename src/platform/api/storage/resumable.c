/* Resumable uploads. The request that starts one is kept, and each later one acts it out again: as
 * the same caller, whose credential and roles are checked anew, and on the same preconditions. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "platform/api/storage/body.h"
#include "platform/api/storage/ranges.h"
#include "platform/api/storage/resources.h"
#include "platform/api/storage/routes.h"
#include "platform/bucket/uploads.h"

#define STATUS_INCOMPLETE 308
#define STATUS_CANCELLED 499

/* Being a site admin is left out, so that it too is looked up each time. */
static json_t *caller_to_json(const struct caller *c)
{
    return json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "name", c->name, "job", c->job, "principal",
                     (json_int_t)c->principal_id, "token", (json_int_t)c->token_id, "onlyProject",
                     (json_int_t)c->only_project, "sponsor", (json_int_t)c->sponsor_id);
}

static void caller_from_json(const json_t *json, struct caller *c)
{
    *c = (struct caller){
        .principal_id = json_integer_value(json_object_get(json, "principal")),
        .token_id = json_integer_value(json_object_get(json, "token")),
        .only_project = json_integer_value(json_object_get(json, "onlyProject")),
        .sponsor_id = json_integer_value(json_object_get(json, "sponsor")),
    };
    snprintf(c->name, sizeof c->name, "%s", json_get_string(json, "name"));
    snprintf(c->job, sizeof c->job, "%s", json_get_string(json, "job"));
}

static json_t *request_to_json(const struct storage_request *r, const struct object_plan *plan)
{
    const struct checksums *given = &plan->given;
    const struct conditions *conditions = &r->change.conditions;
    return json_pack(
        "{s:o, s:o, s:s*, s:s*, s:O, s:s*, s:s*}", "caller", caller_to_json(&r->call->caller),
        "query", json_of_slice(slice_of(r->call->head->query)), "ifMatch", conditions->etag_match,
        "ifNoneMatch", conditions->etag_none_match, "attributes", plan->attributes, "crc32c",
        given->has_crc32c ? crc32c_format(given->crc32c).text : NULL, "md5Hash",
        given->has_md5 ? checksums_md5_text(given).text : NULL);
}

static bool create_session(struct storage_request *r, struct object_plan *plan, struct err *err)
{
    const char *type = request_header(r, "X-Upload-Content-Type");
    const char *length = request_header(r, "X-Upload-Content-Length");
    int64_t total = UPLOAD_SIZE_UNKNOWN;
    if (length && !whole_number_parse(slice_of(length), &total))
        return err_set(err, ERR_INVALID_ARGUMENT, "X-Upload-Content-Length must be a whole number");
    if (!plan_read(r, slice_of(type ? type : ""), plan, err) ||
        !request_allow(r, &r->bucket, plan->name, "storage.objects.create", err) ||
        !object_check_write(&r->bucket, plan->name, &r->change, err) ||
        !draft_check_space(request_store(r), (uint64_t)MAX(total, 0), err))
        return false;

    struct entropy_text id;
    json_t *kept = request_to_json(r, plan);
    bool ok = kept ? upload_create(&r->bucket, plan->name, kept, total, &id, err)
                   : err_set(err, ERR_INVALID_ARGUMENT, "a header is not UTF-8");
    json_decref(kept);
    if (ok)
        exchange_add_header(
            r->call->exchange, "Location",
            call_format(r->call, "%s/upload/storage/v1/b/%s/o?uploadType=resumable&upload_id=%s",
                        r->call->head->base_url, r->bucket.name, id.text));
    return ok;
}

static void start(struct storage_request *r, struct slice body)
{
    struct object_plan plan = {0};
    struct err err;
    bool ok = request_read_json(r, body, &err) && create_session(r, &plan, &err);
    json_decref(plan.attributes);
    if (ok)
        exchange_respond(r->call->exchange, 200, "text/plain", SLICE(""));
    else
        request_answer(r, false, &err);
}

void storage_resumable_start(struct storage_request *r)
{
    body_collect(r, REQUEST_MAX_JSON_BYTES, start);
}

struct session {
    struct storage_request *request;
    struct upload *upload;
    struct upload_terms terms;
    struct content_range range;
    int64_t received; /* in this request */
};

static void clean_up(void *context)
{
    struct session *s = context;
    upload_close(s->upload);
    upload_terms_fini(&s->terms);
}

static struct session *session_open(struct storage_request *r, struct err *err)
{
    struct session *s = arena_alloc(r->call->arena, sizeof *s);
    s->request = r;
    exchange_defer(r->call->exchange, clean_up, s);
    s->upload = upload_open(request_store(r), request_parameter(r, "upload_id"), &s->terms, err);
    if (!s->upload)
        return NULL;
    const json_t *caller = json_object_get(s->terms.request, "caller"); /* a rewrite has none */
    if (!caller || strcmp(s->terms.bucket.name, r->bucket_name) != 0) {
        err_format(err, ERR_NOT_FOUND, "there is no such upload in this bucket");
        return NULL;
    }
    caller_from_json(caller, &r->call->caller);
    return s;
}

/* An upload ends with the credential that started it, whether that is revoked or expires. */
static bool check_caller(struct session *s, struct err *err)
{
    struct call *call = s->request->call;
    if (!request_allow(s->request, &s->terms.bucket, s->terms.name, "storage.objects.create", err))
        return false;
    struct txn *t = db_begin_read(call->platform->db);
    if (db_end(t, access_recall(t, call->caller.token_id, &call->caller, err), err))
        return true;
    if (err->code != ERR_UNAUTHENTICATED)
        return false;
    upload_cancel(s->upload);
    err->code = ERR_PERMISSION_DENIED; /* a new token would not help */
    err_prefix(err, "the upload has been ended");
    return call_refuse(call, err);
}

static bool complete(struct session *s, struct err *err)
{
    struct storage_request *r = s->request;
    const json_t *kept = s->terms.request;
    struct object_plan plan = {s->terms.name, json_object_get(kept, "attributes")};
    if (!checksums_read_fields(kept, &plan.given, err) ||
        !checksums_read_header(request_header(r, "X-Goog-Hash"), &plan.given, err) ||
        !parameters_parse(r->call->arena, slice_of(json_get_string(kept, "query")), &r->query,
                          err) ||
        !request_read_conditions(r, err))
        return false;
    r->change.conditions.etag_match = json_string_value(json_object_get(kept, "ifMatch"));
    r->change.conditions.etag_none_match = json_string_value(json_object_get(kept, "ifNoneMatch"));

    struct object object = {0};
    bool ok = upload_finish(s->upload, &s->terms.bucket, &plan, &r->change, &object, err);
    return reply_with_object(r, &s->terms.bucket, &object, ok);
}

static void answer_incomplete(const struct storage_request *r, int64_t size)
{
    struct exchange *x = r->call->exchange;
    if (size)
        exchange_add_header(x, "Range", call_format(r->call, "bytes=0-%" PRId64, size - 1));
    bool avoids_308 = request_header(r, "X-GUploader-No-308"); /* Go takes it for a redirect */
    if (avoids_308)
        exchange_add_header(x, "X-HTTP-Status-Code-Override", "308");
    exchange_respond(x, avoids_308 ? 200 : STATUS_INCOMPLETE, "text/plain", SLICE(""));
}

static bool add_piece(void *context, struct slice piece, struct err *err)
{
    struct session *s = context;
    const struct byte_range *bytes = &s->range.bytes;
    if (bytes->size != RANGE_UNKNOWN && (int64_t)piece.size > bytes->size - s->received)
        return err_set(err, ERR_INVALID_ARGUMENT, "the body is longer than its Content-Range says");
    uint64_t offset = (uint64_t)bytes->offset + (uint64_t)s->received;
    s->received += (int64_t)piece.size;
    return upload_write(s->upload, offset, piece, err);
}

/* Only a request that carries bytes, or that names as the total just what has come, can complete
 * the upload. The second is how a client that did not know the total says that there is no more. */
static bool settle(struct session *s, struct upload_progress *progress, struct err *err)
{
    const struct content_range *range = &s->range;
    bool has_bytes = range->bytes.offset != RANGE_UNKNOWN;
    int64_t total = range->total;
    if (has_bytes && range->bytes.size == RANGE_UNKNOWN && total == RANGE_UNKNOWN)
        total = range->bytes.offset + s->received;
    if (!upload_save(s->upload, progress, err))
        return false;
    if (has_bytes && total == RANGE_UNKNOWN)
        total = progress->total;
    if (progress->generation)
        return complete(s, err);
    return total == RANGE_UNKNOWN || total > progress->size ||
           (upload_set_total(s->upload, total, err) && complete(s, err));
}

static void finish_chunk(void *context, bool ok, struct err *err)
{
    struct session *s = context;
    struct upload_progress progress;
    ok = ok && check_caller(s, err) && settle(s, &progress, err);
    if (ok && !s->request->reply)
        answer_incomplete(s->request, progress.size);
    else
        request_answer(s->request, ok, err);
}

/* Without a Content-Range, the body is the whole object. */
static bool begin_chunk(struct session *s, struct err *err)
{
    struct storage_request *r = s->request;
    const char *header = request_header(r, "Content-Range");
    struct content_range *range = &s->range;
    *range = (struct content_range){{0, RANGE_UNKNOWN}, RANGE_UNKNOWN};
    if (!check_caller(s, err) || (header && !content_range_parse(slice_of(header), range, err)))
        return false;
    if (range->bytes.size != RANGE_UNKNOWN && body_size(r) > range->bytes.size)
        return err_set(err, ERR_INVALID_ARGUMENT, "the body is longer than its Content-Range says");
    return range->bytes.offset == RANGE_UNKNOWN || range->total == RANGE_UNKNOWN ||
           upload_set_total(s->upload, range->total, err);
}

void storage_resumable_continue(struct storage_request *r)
{
    static const struct body_reader reader = {add_piece, finish_chunk};
    struct err err;
    struct session *s = session_open(r, &err);
    if (s && begin_chunk(s, &err))
        body_stream(r, &reader, s);
    else
        request_answer(r, false, &err);
}

void storage_resumable_cancel(struct storage_request *r)
{
    struct err err;
    struct session *s = session_open(r, &err);
    if (!s) {
        request_answer(r, false, &err);
        return;
    }
    upload_cancel(s->upload);
    exchange_respond(r->call->exchange, STATUS_CANCELLED, "text/plain", SLICE(""));
}
