/* Objects made from others. A source is read through the file that its preconditions were checked
 * on, so replacing it meanwhile does no harm; a job's write into that file fails the copy. */
#include <unistd.h>

#include "platform/api/storage/ranges.h"
#include "platform/api/storage/resources.h"
#include "platform/api/storage/routes.h"
#include "platform/api/storage/vocabulary.h"
#include "platform/bucket/uploads.h"

#define MAX_SOURCES 32
#define REWRITE_BYTES_PER_CALL ((int64_t)GIB) /* so that a call ends within clients' timeouts */

struct source {
    const struct bucket *bucket;
    struct object object;
    int fd;
};

static bool source_open(struct source *s, const struct bucket *bucket, const char *name,
                        const struct conditions *conditions, struct err *err)
{
    s->bucket = bucket;
    return object_get(bucket, name, conditions, 0, &s->object, &s->fd, err);
}

static void source_close(struct source *s)
{
    if (s->fd >= 0)
        close(s->fd);
    s->fd = -1;
}

static bool source_read(const struct source *s, uint64_t offset, uint64_t size, struct sink sink,
                        struct err *err)
{
    return object_read(s->bucket, &s->object, s->fd, offset, size, sink, err) &&
           object_check_unchanged(&s->object, s->fd, err);
}

static bool add_to_draft(void *draft, struct slice piece, struct err *err)
{
    return draft_add(draft, piece, err);
}

static bool add_source(struct draft *draft, const struct source *s, struct err *err)
{
    uint64_t size = (uint64_t)s->object.file.size;
    return draft_check_space(draft->store, size, err) &&
           source_read(s, 0, size, (struct sink){add_to_draft, draft}, err);
}

struct copy {
    struct storage_request *request;
    struct source source;
    struct bucket to_bucket;
    struct object_plan plan;
    struct object made;
};

/* Fields in the request take the place of all the source's, bar its content type. */
static bool plan_copy(struct copy *c, struct err *err)
{
    const struct object *source = &c->source.object;
    c->plan = (struct object_plan){c->request->to_object_name, json_object(), source->checksums};
    json_t *attributes = c->plan.attributes;
    if (!vocabulary_apply(&object_fields, c->request->body, attributes, err))
        return false;
    if (json_object_size(attributes) == 0 && source->attributes)
        json_object_update(attributes, source->attributes);
    if (!json_object_get(attributes, "contentType"))
        json_object_set_new(attributes, "contentType", json_string(object_content_type(source)));
    return true;
}

static bool copy_begin(struct copy *c, struct storage_request *r, struct err *err)
{
    *c = (struct copy){r, .source.fd = -1};
    struct conditions conditions = {0};
    r->call->detail = call_format(r->call, "copied from %s", r->call->resource);
    return request_read_source_conditions(r, &conditions, err) &&
           bucket_find(request_store(r), r->to_bucket_name, &c->to_bucket, err) &&
           request_allow(r, &c->to_bucket, r->to_object_name, "storage.objects.create", err) &&
           source_open(&c->source, &r->bucket, r->object_name, &conditions, err) &&
           plan_copy(c, err);
}

static void copy_end(struct copy *c)
{
    source_close(&c->source);
    object_fini(&c->source.object);
    object_fini(&c->made);
    json_decref(c->plan.attributes);
    bucket_fini(&c->to_bucket);
}

static bool copy_at_once(struct copy *c, struct err *err)
{
    const struct change *change = &c->request->change;
    struct draft draft = {0};
    bool ok = object_check_write(&c->to_bucket, c->plan.name, change, err) &&
              draft_open(&draft, c->to_bucket.store, err) && add_source(&draft, &c->source, err) &&
              object_publish(&c->to_bucket, &c->plan, &draft, change, &c->made, err);
    draft_discard(&draft);
    return ok;
}

bool storage_objects_copy(struct storage_request *r, struct err *err)
{
    struct copy c;
    bool ok = copy_begin(&c, r, err) && copy_at_once(&c, err);
    reply_with_object(r, &c.to_bucket, &c.made, ok);
    copy_end(&c);
    return ok;
}

/* A rewrite that takes several calls is an upload that the server feeds. Its token is the id. */
struct rewrite {
    struct upload *upload;
    struct entropy_text new_token;
    const char *token;
    int64_t offset;
};

static bool add_to_upload(void *context, struct slice piece, struct err *err)
{
    struct rewrite *w = context;
    w->offset += (int64_t)piece.size;
    return upload_write(w->upload, (uint64_t)w->offset - piece.size, piece, err);
}

static bool rewrite_open(struct rewrite *w, const struct copy *c, struct err *err)
{
    const struct storage_request *r = c->request;
    const struct object *source = &c->source.object;
    json_t *origin =
        json_pack("{s:I, s:s, s:I}", "sourceBucket", (json_int_t)r->bucket.id, "source",
                  source->name, "generation", (json_int_t)source->revision.generation);
    bool ok = true;
    if (!w->token) {
        w->token = w->new_token.text;
        ok = object_check_write(&c->to_bucket, c->plan.name, &r->change, err) &&
             draft_check_space(request_store(r), (uint64_t)source->file.size, err) &&
             upload_create(&c->to_bucket, c->plan.name, origin, source->file.size, &w->new_token,
                           err);
    }
    struct upload_terms terms = {0};
    w->upload = ok ? upload_open(request_store(r), w->token, &terms, err) : NULL;
    ok = w->upload &&
         ((terms.bucket.id == c->to_bucket.id && strcmp(terms.name, c->plan.name) == 0 &&
           json_equal(terms.request, origin)) ||
          err_set(err, ERR_INVALID_ARGUMENT,
                  "the rewriteToken is from another rewrite, or the source has "
                  "changed since; start again without it"));
    upload_terms_fini(&terms);
    json_decref(origin);
    return ok;
}

static bool rewrite_some(struct rewrite *w, struct copy *c, int64_t most, struct err *err)
{
    struct upload_progress progress;
    if (!rewrite_open(w, c, err) || !upload_save(w->upload, &progress, err))
        return false;
    w->offset = progress.size;
    int64_t size = MIN(most, progress.total - progress.size);
    if (!source_read(&c->source, (uint64_t)w->offset, (uint64_t)size,
                     (struct sink){add_to_upload, w}, err))
        return false;
    if (w->offset < progress.total)
        return upload_save(w->upload, &progress, err);
    return upload_finish(w->upload, &c->to_bucket, &c->plan, &c->request->change, &c->made, err);
}

bool storage_objects_rewrite(struct storage_request *r, struct err *err)
{
    struct condition asked = {0};
    if (!request_read_number(r, "maxBytesRewrittenPerCall", &asked, err))
        return false;
    int64_t most = asked.value ? MIN(asked.value, REWRITE_BYTES_PER_CALL) : REWRITE_BYTES_PER_CALL;
    const char *token = request_parameter(r, "rewriteToken");
    struct rewrite w = {.token = token && *token ? token : NULL};

    struct copy c;
    bool ok = copy_begin(&c, r, err);
    int64_t size = c.source.object.file.size;
    ok = ok && (w.token || size > most ? rewrite_some(&w, &c, most, err) : copy_at_once(&c, err));
    if (ok) {
        bool done = c.made.revision.generation != 0;
        r->reply =
            json_pack("{s:s, s:o, s:o, s:b, s:s*, s:o*}", "kind", "storage#rewriteResponse",
                      "totalBytesRewritten", json_of_decimal(done ? size : w.offset), "objectSize",
                      json_of_decimal(size), "done", done, "rewriteToken", done ? NULL : w.token,
                      "resource", done ? object_resource_new(r, &c.to_bucket, &c.made) : NULL);
    }
    upload_close(w.upload);
    copy_end(&c);
    return ok;
}

/* Google writes such a number as a string, and reads either. */
static bool read_generation(const json_t *object, const char *key, struct condition *number,
                            struct err *err)
{
    const json_t *value = json_object_get(object, key);
    *number = (struct condition){value && !json_is_null(value), json_integer_value(value)};
    return !number->is_set || json_is_integer(value) ||
           whole_number_parse(json_slice(value), &number->value) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be a whole number", key);
}

struct composition {
    struct storage_request *request;
    const json_t *sources;
    bool deletes_sources;
    struct draft draft;
    int64_t generations[MAX_SOURCES];
    uint64_t components;
};

static bool add_component(struct composition *c, size_t index, struct err *err)
{
    struct storage_request *r = c->request;
    json_t *entry = json_array_get(c->sources, index);
    json_t *preconditions = json_object_get(entry, "objectPreconditions");
    const char *name = json_get_string(entry, "name");
    struct conditions conditions = {0};
    struct source source = {.fd = -1};
    bool ok =
        vocabulary_apply(&compose_source_fields, entry, NULL, err) &&
        vocabulary_apply(&compose_precondition_fields, preconditions, NULL, err) &&
        read_generation(entry, "generation", &conditions.generation, err) &&
        read_generation(preconditions, "ifGenerationMatch", &conditions.generation_match, err) &&
        request_allow(r, &r->bucket, name, "storage.objects.get", err) &&
        (!c->deletes_sources ||
         request_allow(r, &r->bucket, name, "storage.objects.delete", err)) &&
        source_open(&source, &r->bucket, name, &conditions, err) &&
        add_source(&c->draft, &source, err);
    c->generations[index] = source.object.revision.generation;
    c->components += MAX(json_get_count(source.object.attributes, "componentCount"), 1);
    source_close(&source);
    object_fini(&source.object);
    return ok || err_wrap(err, "sourceObjects[%zu]", index);
}

static bool delete_sources(const struct composition *c, struct err *err)
{
    struct storage_request *r = c->request;
    r->call->detail = call_format(r->call, "composed into %s", r->call->resource);
    for (size_t i = 0; i < json_array_size(c->sources); i++) {
        const char *name = json_get_string(json_array_get(c->sources, i), "name");
        struct change change = r->change;
        change.conditions = (struct conditions){.generation = {true, c->generations[i]}};
        if (!request_allow(r, &r->bucket, name, "storage.objects.delete", err) ||
            (!object_delete(&r->bucket, name, &change, err) && err->code != ERR_NOT_FOUND))
            return err_wrap(err, "the object was composed, but a source is left");
    }
    return true;
}

static bool compose(struct composition *c, struct object_plan *plan, struct object *object,
                    struct err *err)
{
    struct storage_request *r = c->request;
    size_t count = json_array_size(c->sources);
    if (count < 1 || count > MAX_SOURCES)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "sourceObjects must list 1 to %d objects, not %zu", MAX_SOURCES, count);
    if (!vocabulary_apply(&object_fields, json_object_get(r->body, "destination"), plan->attributes,
                          err) ||
        !object_check_write(&r->bucket, plan->name, &r->change, err) ||
        !draft_open(&c->draft, request_store(r), err))
        return false;
    digest_fini(&c->draft.digest); /* a composite has no MD5 */
    for (size_t i = 0; i < count; i++)
        if (!add_component(c, i, err))
            return false;
    json_object_set_new(plan->attributes, "componentCount",
                        json_of_count(MIN(c->components, INT32_MAX)));
    r->call->detail = "composed";
    return request_allow(r, &r->bucket, plan->name, "storage.objects.create", err) &&
           object_publish(&r->bucket, plan, &c->draft, &r->change, object, err) &&
           (!c->deletes_sources || delete_sources(c, err));
}

bool storage_objects_compose(struct storage_request *r, struct err *err)
{
    struct composition c = {r, json_object_get(r->body, "sourceObjects"),
                            json_is_true(json_object_get(r->body, "deleteSourceObjects"))};
    struct object_plan plan = {r->object_name, json_object()};
    struct object object = {0};
    bool ok =
        vocabulary_apply(&compose_fields, r->body, NULL, err) && compose(&c, &plan, &object, err);
    draft_discard(&c.draft);
    json_decref(plan.attributes);
    return reply_with_object(r, &r->bucket, &object, ok);
}
