#include "platform/api/storage/request.h"

#include "base/log.h"
#include "base/text.h"
#include "platform/api/storage/multipart.h"
#include "platform/api/storage/ranges.h"
#include "platform/bucket/listing.h"
#include "platform/bucket/sealed.h"

#define PAGE_TOKEN_VERSION "1"

/* Clients try again for minutes, without a word, after 429 or (gcloud) 501. So a full disk and a
 * method that we lack get other statuses. */
static const struct {
    enum err_code code;
    unsigned status;
    const char *reason;
} failures[] = {
    {ERR_NOT_MODIFIED, 304, "notModified"},
    {ERR_INVALID_ARGUMENT, 400, "invalid"},
    {ERR_UNIMPLEMENTED, 400, "notImplemented"},
    {ERR_UNAUTHENTICATED, 401, "authError"},
    {ERR_PERMISSION_DENIED, 403, "forbidden"},
    {ERR_NOT_FOUND, 404, "notFound"},
    {ERR_ALREADY_EXISTS, 409, "conflict"},
    {ERR_FAILED_PRECONDITION, 409, "conflict"},
    {ERR_CONDITION_FAILED, 412, "conditionNotMet"},
    {ERR_OUT_OF_RANGE, 416, "requestedRangeNotSatisfiable"},
    {ERR_UNAVAILABLE, 503, "backendError"},
    {ERR_RESOURCE_EXHAUSTED, 507, "insufficientStorage"},
};

/* The audit record stays that of the write. */
static bool may_replace(void *context, struct err *err)
{
    struct call *call = ((struct storage_request *)context)->call;
    const char *permission = call->permission;
    struct project project = call->project;
    if (!call_allow(call, slice_of(project.id), "storage.objects.delete", call->resource, err))
        return err_wrap(err, "replacing an object deletes the old one");
    call->permission = permission;
    return true;
}

static bool commit(void *context, struct txn *t, bool ok, struct err *err)
{
    return call_commit(((struct storage_request *)context)->call, t, ok, err);
}

void request_init(struct storage_request *r, struct call *call)
{
    *r = (struct storage_request){
        call, .change = {.may_replace = may_replace, .commit = commit, .context = r}};
    call->detail = NULL;
}

void request_fini(struct storage_request *r)
{
    bucket_fini(&r->bucket);
    json_decref(r->body);
    json_decref(r->reply);
}

const char *request_header(const struct storage_request *r, const char *name)
{
    if (!r->batched_headers.data)
        return exchange_header(r->call->exchange, name);
    struct slice value = mime_header(r->batched_headers, name);
    return value.size ? arena_copy(r->call->arena, value).data : NULL;
}

const char *request_parameter(const struct storage_request *r, const char *name)
{
    return parameters_get(&r->query, name);
}

bool request_read_number(const struct storage_request *r, const char *name,
                         struct condition *number, struct err *err)
{
    const char *text = request_parameter(r, name);
    number->is_set |= text != NULL;
    return !text || whole_number_parse(slice_of(text), &number->value) ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s must be a whole number, not \"%s\"", name,
                   text_shown(slice_of(text)).text);
}

bool request_read_switch(const struct storage_request *r, const char *name, bool *value,
                         struct err *err)
{
    const char *text = request_parameter(r, name);
    if (text)
        *value = slice_is_word(slice_of(text), "true");
    return !text || *value || slice_is_word(slice_of(text), "false") ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s must be true or false, not \"%s\"", name,
                   text_shown(slice_of(text)).text);
}

bool request_read_page(const struct storage_request *r, size_t most, size_t *size,
                       const char **resume_at, struct err *err)
{
    struct condition asked = {0};
    if (!request_read_number(r, "maxResults", &asked, err))
        return false;
    *size = asked.value ? MIN((size_t)asked.value, most) : most;

    const char *token = request_parameter(r, "pageToken");
    if (!token || !*token)
        return true;
    struct buf decoded = BUF_WITH_LIMIT(2 * LISTING_RESUME_MAX);
    bool ok = base64_decode(&decoded, slice_of(token)) && !decoded.failed;
    struct slice name = buf_slice(&decoded);
    ok = ok && slice_take_prefix(&name, SLICE(PAGE_TOKEN_VERSION ":"));
    if (ok)
        *resume_at = arena_copy(r->call->arena, name).data;
    buf_fini(&decoded);
    return ok || err_set(err, ERR_INVALID_ARGUMENT, "pageToken is not one that a listing gave");
}

void request_set_next_page(struct storage_request *r, const char *resume_at)
{
    struct buf token = BUF_WITH_LIMIT(2 * LISTING_RESUME_MAX);
    base64url_encode(&token, slice_of(call_format(r->call, PAGE_TOKEN_VERSION ":%s", resume_at)));
    json_object_set_new(r->reply, "nextPageToken", json_of_slice(buf_slice(&token)));
    buf_fini(&token);
}

/* `whose` is "" or "Source". */
static bool read_matches(const struct storage_request *r, const char *whose, struct conditions *c,
                         struct err *err)
{
    const struct {
        const char *name;
        struct condition *condition;
    } matches[] = {
        {"GenerationMatch", &c->generation_match},
        {"GenerationNotMatch", &c->generation_not_match},
        {"MetagenerationMatch", &c->metageneration_match},
        {"MetagenerationNotMatch", &c->metageneration_not_match},
    };
    for (size_t i = 0; i < COUNT_OF(matches); i++)
        if (!request_read_number(r, call_format(r->call, "if%s%s", whose, matches[i].name),
                                 matches[i].condition, err))
            return false;
    return true;
}

bool request_read_conditions(struct storage_request *r, struct err *err)
{
    struct conditions *c = &r->change.conditions;
    c->etag_match = request_header(r, "If-Match");
    c->etag_none_match = request_header(r, "If-None-Match");
    bool ok =
        request_read_number(r, "generation", &c->generation, err) && read_matches(r, "", c, err);
    c->generation.is_set &= c->generation.value != 0; /* by which gcsfuse means the live one */
    return ok;
}

bool request_read_source_conditions(const struct storage_request *r, struct conditions *conditions,
                                    struct err *err)
{
    return request_read_number(r, "sourceGeneration", &conditions->generation, err) &&
           read_matches(r, "Source", conditions, err);
}

bool request_read_json(struct storage_request *r, struct slice text, struct err *err)
{
    json_error_t problem = {0};
    r->body = slice_trim(text).size
                  ? json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &problem)
                  : json_object();
    if (!r->body)
        return err_set(err, ERR_INVALID_ARGUMENT, "the JSON is broken at line %d, column %d: %s",
                       problem.line, problem.column, problem.text);
    return json_is_object(r->body) ||
           err_set(err, ERR_INVALID_ARGUMENT, "the body must be a JSON object");
}

bool request_allow(struct storage_request *r, const struct bucket *bucket, const char *name,
                   const char *permission, struct err *err)
{
    const char *uri = call_format(r->call, "gs://%s%s%.*s", bucket->name, name ? "/" : "",
                                  OBJECT_NAME_MAX, name ? name : "");
    if (!call_allow(r->call, slice_of(bucket->project.id), permission, uri, err))
        return false;
    const char *verb = strrchr(permission, '.') + 1;
    bool only_reads = slice_starts_with(slice_of(verb), SLICE("get")) || strcmp(verb, "list") == 0;
    return only_reads || bucket_check_writable(bucket, err) || call_refuse(r->call, err);
}

json_t *storage_error_new(const struct err *err, unsigned *status)
{
    const char *reason = "internalError";
    *status = 500;
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        if (failures[i].code == err->code) {
            *status = failures[i].status;
            reason = failures[i].reason;
        }
    }
    if (*status == 500)
        log_error("storage: %s", err->message);
    if (*status == 304)
        return NULL;
    json_t *message = json_of_slice(slice_of(err->message));
    return json_pack("{s:{s:i, s:O, s:[{s:o, s:s, s:s}]}}", "error", "code", (int)*status,
                     "message", message, "errors", "message", message, "domain", "global", "reason",
                     reason);
}

void request_answer(struct storage_request *r, bool ok, const struct err *err)
{
    struct exchange *x = r->call->exchange;
    unsigned status = r->reply ? 200 : 204;
    json_t *body = ok ? json_incref(r->reply) : storage_error_new(err, &status);
    if (body)
        exchange_respond_json(x, status, body);
    else
        exchange_respond(x, status, "application/json", SLICE(""));
    json_decref(body);
}
