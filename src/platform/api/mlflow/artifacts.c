/* The routes of artifacts. The path in mlflow-artifacts:/PATH is the name of an object in the
 * project's bucket PROJECT-mlflow, so the bucket's own rules confine it. */
#include <stdio.h>

#include "base/text.h"
#include "platform/api/mlflow/request.h"
#include "platform/api/storage/outflow.h"
#include "platform/bucket/listing.h"
#include "platform/bucket/sealed.h"
#include "platform/bucket/writes.h"

/* An object, or a folder of them. It lasts as long as the request. */
struct spot {
    struct mlflow_request *request;
    struct bucket bucket;
    bool has_bucket;  /* the project's own is made by the first upload */
    const char *name; /* without a slash at the end; "" for the whole bucket */
    struct change change;
    const char *shown_folder; /* what a list puts before each name */

    struct draft draft; /* these two are for an upload */
    struct err failure;
};

static void clean_up(void *context)
{
    struct spot *s = context;
    draft_discard(&s->draft);
    bucket_fini(&s->bucket);
}

static bool commit(void *context, struct txn *t, bool ok, struct err *err)
{
    return call_commit(((struct spot *)context)->request->call, t, ok, err);
}

static bool allow(struct spot *s, const char *permission, struct err *err)
{
    struct call *call = s->request->call;
    return call_allow(call, slice_of(s->request->project), permission,
                      call_format(call, "gs://%s/%s", s->bucket.name, s->name), err);
}

static bool may_replace(void *context, struct err *err)
{
    return allow(context, "storage.objects.delete", err) &&
           allow(context, "storage.objects.create", err);
}

static struct bucket_name own_bucket(const struct mlflow_request *r)
{
    struct bucket_name name;
    snprintf(name.text, sizeof name.text, "%.56s-mlflow", r->call->project.id);
    return name;
}

static bool find_bucket(struct spot *s, struct slice name, struct err *err)
{
    struct call *call = s->request->call;
    s->has_bucket =
        bucket_find_in_project(call->platform->buckets, &call->project, name, &s->bucket, err);
    return s->has_bucket || err->code == ERR_NOT_FOUND;
}

static struct spot *open_spot(struct mlflow_request *r, struct slice bucket, struct slice name,
                              struct err *err)
{
    struct spot *s = arena_alloc(r->call->arena, sizeof *s);
    slice_take_suffix(&name, SLICE("/"));
    *s = (struct spot){r, .name = arena_copy(r->call->arena, name).data, .shown_folder = "",
                       .change = {.may_replace = may_replace, .commit = commit, .context = s}};
    exchange_defer(r->call->exchange, clean_up, s);
    return (!name.size || object_check_name(name, err)) && find_bucket(s, bucket, err) ? s : NULL;
}

static struct spot *open_own(struct mlflow_request *r, const char *path, struct err *err)
{
    return open_spot(r, slice_of(own_bucket(r).text), slice_of(path), err);
}

static struct spot *open_file(struct mlflow_request *r, struct err *err)
{
    return object_check_name(slice_of(r->parts[0]), err) ? open_own(r, r->parts[0], err) : NULL;
}

static bool make_bucket(struct spot *s, struct err *err)
{
    struct call *call = s->request->call;
    const struct project project = call->project;
    struct bucket_name name = own_bucket(s->request);
    json_t *settings = json_object();
    bool ok = call_allow(call, slice_of(project.id), "storage.buckets.create",
                         call_format(call, "gs://%s", name.text), err) &&
              (bucket_create(call->platform->buckets, &project, name.text, settings,
                             &(struct change){.commit = commit, .context = s}, &s->bucket, err) ||
               err->code == ERR_ALREADY_EXISTS) &&
              find_bucket(s, slice_of(name.text), err) && s->has_bucket;
    json_decref(settings);
    return ok || err_wrap(err, "artifacts are kept in gs://%s", name.text);
}

static bool add_piece(void *context, struct slice piece)
{
    struct spot *s = context;
    return draft_add(&s->draft, piece, &s->failure);
}

/* The caller is checked again, as a client can hold a body back for as long as it likes. */
static void finish_upload(void *context)
{
    struct spot *s = context;
    const char *type = exchange_header(s->request->call->exchange, "Content-Type");
    struct object_plan plan = {s->name, json_object()};
    if (type && text_is_ascii(slice_of(type)))
        json_object_set_new(plan.attributes, "contentType", json_string(type));
    struct object object = {0};
    bool ok = !s->failure.code && allow(s, "storage.objects.create", &s->failure) &&
              object_publish(&s->bucket, &plan, &s->draft, &s->change, &object, &s->failure);
    object_fini(&object);
    json_decref(plan.attributes);
    draft_discard(&s->draft);
    mlflow_respond(s->request, ok, &s->failure);
}

static void upload(struct mlflow_request *r)
{
    static const struct body_sink sink = {add_piece, finish_upload};
    struct buckets *store = r->call->platform->buckets;
    struct err err;
    struct spot *s = open_file(r, &err);
    if (s && (s->has_bucket || make_bucket(s, &err)) &&
        object_check_write(&s->bucket, s->name, &s->change, &err) &&
        draft_check_space(store, (uint64_t)MAX(r->call->head->content_length, 0), &err) &&
        draft_open(&s->draft, store, &err))
        exchange_stream(r->call->exchange, &sink, s);
    else
        mlflow_respond(r, false, &err);
}

static void download(struct mlflow_request *r)
{
    struct exchange *x = r->call->exchange;
    struct err err;
    struct object object = {0};
    int fd = -1;
    struct spot *s = open_file(r, &err);
    bool ok = s && s->has_bucket &&
              object_get(&s->bucket, s->name, &(struct conditions){0}, 0, &object, &fd, &err);
    struct byte_range all = {0, object.file.size};
    struct outflow *outflow = ok ? outflow_open(x, &s->bucket, &object, fd, all, &err) : NULL;
    object_fini(&object);
    if (!outflow) {
        if (err.code == ERR_NOT_FOUND)
            err_format(&err, ERR_NOT_FOUND, "there is no artifact %s", r->parts[0]);
        mlflow_respond(r, false, &err);
        return;
    }
    exchange_add_header(x, "Content-Disposition", "attachment"); /* so that no browser runs it */
    exchange_add_header(x, "X-Content-Type-Options", "nosniff");
    outflow_respond(outflow, 200, "application/octet-stream");
}

static const char *folder_of(struct spot *s)
{
    return *s->name ? call_format(s->request->call, "%s/", s->name) : "";
}

/* Calls `take` for each page of the folder. With a delimiter, for its top alone. */
static bool read_folder(struct spot *s, const char *delimiter,
                        bool (*take)(struct spot *s, const struct listing *page, struct err *err),
                        struct err *err)
{
    struct listing_query query = {
        .prefix = folder_of(s), .delimiter = delimiter, .max_entries = LISTING_MAX_ENTRIES};
    for (bool has_more = s->has_bucket; has_more;) {
        struct listing page = {0};
        bool ok = listing_read(&s->bucket, &query, &page, err) && take(s, &page, err);
        if ((has_more = page.resume_at != NULL))
            query.resume_at = call_format(s->request->call, "%s", page.resume_at);
        listing_fini(&page);
        if (!ok)
            return false;
    }
    return true;
}

static bool delete_object(struct spot *s, const char *name, struct err *err)
{
    s->request->call->resource = call_format(s->request->call, "gs://%s/%s", s->bucket.name, name);
    return object_delete(&s->bucket, name, &s->change, err) || err->code == ERR_NOT_FOUND;
}

static bool delete_page(struct spot *s, const struct listing *page, struct err *err)
{
    for (size_t i = 0; i < page->object_count; i++)
        if (!delete_object(s, page->objects[i].name, err))
            return false;
    return true;
}

static bool delete_artifacts(struct mlflow_request *r, struct err *err)
{
    struct spot *s = open_file(r, err);
    return s && (!s->has_bucket ||
                 (delete_object(s, s->name, err) && read_folder(s, NULL, delete_page, err)));
}

/* The proxy gives bare names, and the tracking API paths from the root of a run's artifacts. */
static json_t *new_path(struct spot *s, const char *name)
{
    struct slice last = slice_from(slice_of(name), strlen(s->name) + (*s->name != '\0'));
    struct slice above = slice_of(s->shown_folder);
    slice_take_suffix(&last, SLICE("/"));
    slice_take_suffix(&above, SLICE("/"));
    return json_sprintf("%.*s%s%.*s", (int)above.size, above.data, above.size ? "/" : "",
                        (int)last.size, last.data);
}

static bool list_page(struct spot *s, const struct listing *page, struct err *err)
{
    for (size_t i = 0; i < page->prefix_count; i++)
        answer_add_item(s->request, json_pack("{so sb}", "path", new_path(s, page->prefixes[i]),
                                              "is_dir", true));
    for (size_t i = 0; i < page->object_count; i++) {
        const struct object *object = &page->objects[i];
        if (!name_is_folder(object->name))
            answer_add_item(s->request,
                            json_pack("{so sb sI}", "path", new_path(s, object->name), "is_dir",
                                      false, "file_size", (json_int_t)object->file.size));
    }
    return buf_check(&s->request->answer, "the list of artifacts", err);
}

static bool list_spot(struct spot *s, struct err *err)
{
    answer_begin_list(s->request, "files");
    bool ok = read_folder(s, "/", list_page, err);
    answer_end_list(s->request, 0);
    return ok;
}

static bool list(struct mlflow_request *r, struct err *err)
{
    struct spot *s = open_own(r, request_text(r, "path"), err);
    return s && list_spot(s, err);
}

static struct spot *open_uri(struct mlflow_request *r, const char *uri, struct err *err)
{
    struct slice bucket, name = slice_of(uri);
    if (slice_take_prefix(&name, SLICE(PROXIED_ARTIFACTS)))
        return open_own(r, name.data, err);
    if (slice_starts_with(name, SLICE("gs://")))
        return bucket_uri_parse(uri, &bucket, &name, err) ? open_spot(r, bucket, name, err) : NULL;
    err_format(err, ERR_FAILED_PRECONDITION, "the server cannot list %s", text_shown(name).text);
    return NULL;
}

static bool list_tracked(struct mlflow_request *r, struct err *err)
{
    const char *model = r->parts[0];
    const char *path = request_text(r, model ? "artifact_directory_path" : "path");
    struct tracked item;
    r->tracker.txn = db_begin_read(r->call->platform->db);
    bool ok = model ? tracked_get(&r->tracker, TRACKED_MODEL, model, &item, err)
                    : request_run(r, &item, err);
    if (!db_end(r->tracker.txn, ok, err) || !ok)
        return false;
    struct spot *s = open_uri(r, call_format(r->call, "%s/%s", item.artifact_uri, path), err);
    if (!s)
        return false;
    s->shown_folder = path;
    answer_add(r, "root_uri", json_string(item.artifact_uri));
    return list_spot(s, err);
}

static const struct wire_field no_fields[] = {{0}};
static const struct wire_field path_fields[] = {{"path", WIRE_TEXT}, {0}};
static const struct wire_field run_fields[] = {RUN_ID_FIELDS, {"path", WIRE_TEXT}, {0}};
static const struct wire_field model_fields[] = {{"artifact_directory_path", WIRE_TEXT}, {0}};

const struct mlflow_route mlflow_artifact_routes[] = {
    {"PUT", "mlflow-artifacts/artifacts/**", "storage.objects.create", .serve = upload},
    {"GET", "mlflow-artifacts/artifacts/**", "storage.objects.get", .serve = download},
    {"DELETE", "mlflow-artifacts/artifacts/**", "storage.objects.delete", ROUTE_USES_FILES,
     no_fields, delete_artifacts},
    {"GET", "mlflow-artifacts/artifacts", "storage.objects.list", ROUTE_USES_FILES, path_fields,
     list},
    {"GET", "mlflow/artifacts/list", "storage.objects.list", ROUTE_USES_FILES, run_fields,
     list_tracked},
    {"GET", "mlflow/logged-models/*/artifacts/directories", "storage.objects.list",
     ROUTE_USES_FILES, model_fields, list_tracked},
    {0},
};
