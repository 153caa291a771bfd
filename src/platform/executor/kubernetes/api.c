#include "platform/executor/kubernetes/api.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/mem.h"
#include "storage/http_client.h"

#define SILENCE_SECONDS 5
#define PAGE_ITEMS 250
#define MOST_ITEMS 200000

struct kube_api {
    const struct access_source *source;
    const char *namespace;
    struct arena arena; /* holds the next two */
    struct kube_access access;
    const char *url;
    struct http_client *http; /* NULL until there are credentials */
    double renewal_time;
};

struct kube_api *kube_api_new(const struct access_source *source, const char *namespace)
{
    struct kube_api *api = NEW(struct kube_api);
    *api = (struct kube_api){source, namespace};
    return api;
}

static void disconnect(struct kube_api *api)
{
    http_client_free(api->http);
    arena_fini(&api->arena);
    *api = (struct kube_api){api->source, api->namespace};
}

void kube_api_free(struct kube_api *api)
{
    if (api)
        disconnect(api);
    free(api);
}

const char *kube_api_server(const struct kube_api *api)
{
    return api->http ? api->access.server : "";
}

const char *kube_api_namespace(const struct kube_api *api)
{
    return api->http ? api->access.namespace : "";
}

/* libcurl checks the name that is in the URL, so that is changed, and the connection is not. */
static const char *rename_server(struct kube_api *api)
{
    const char *place = api->access.server;
    if (!*api->access.server_name || !slice_starts_with(slice_of(place), SLICE("https://")))
        return NULL;
    place += strlen("https://");
    size_t size = strcspn(place, "/");
    api->url = word_format(&api->arena, "https://%s%s", api->access.server_name, place + size);
    bool has_port = strcspn(place, ":") < size && place[size - 1] != ']';
    return word_format(&api->arena, "%.*s%s", (int)size, place, has_port ? "" : ":443");
}

static bool connect_anew(struct kube_api *api, struct err *err)
{
    struct kube_access *a = &api->access;
    disconnect(api);
    if (!kube_access_load(&api->arena, api->source, a, err))
        return false;
    a->namespace = api->namespace ? api->namespace : *a->namespace ? a->namespace : "default";
    api->url = a->server;
    api->renewal_time = clock_seconds() + a->good_seconds;
    struct http_client_settings settings = {.token = a->token,
                                            .authority_pem = a->authority_pem,
                                            .trusts_only_authority = true,
                                            .identity_pem = a->identity_pem,
                                            .is_foreign = true,
                                            .unverified = a->is_unverified,
                                            .connect_seconds = SILENCE_SECONDS,
                                            .connect_to = rename_server(api),
                                            .tunnel = *a->proxy ? a->proxy : NULL};
    return (api->http = http_client_new(&settings, err));
}

void kube_api_explain(unsigned status, const char *message, struct err *err)
{
    bool is_forbidden = status == 403;
    enum err_code code = ERR_UNAVAILABLE;
    if (status == 429 || (is_forbidden && strstr(message, "exceeded quota")))
        code = ERR_RESOURCE_EXHAUSTED;
    else if (status == 400 || status == 413 || status == 422 ||
             (is_forbidden && !strstr(message, "\" cannot ")))
        code = ERR_FAILED_PRECONDITION; /* by validation, or by an admission policy */
    if (status == 401)
        err_format(err, code, "Kubernetes does not accept our credentials");
    else if (*message)
        err_format(err, code, "Kubernetes says: %s", message);
    else
        err_format(err, code, "Kubernetes answered with the HTTP status %u", status);
}

static void explain(const struct http_answer *answer, struct err *err)
{
    if (answer->status >= 300) {
        json_t *status = json_loadb(answer->body.data, answer->body.size, 0, NULL);
        kube_api_explain(answer->status, json_get_string(status, "message"), err);
        json_decref(status);
        return;
    }
    err->code = ERR_UNAVAILABLE;
    err_prefix(err, "Kubernetes cannot be reached");
}

static bool pass_on(void *context, const struct http_answer *answer, struct slice bytes,
                    struct err *err)
{
    const struct kube_request *request = context;
    return request->receive(request->context, bytes, err);
}

static struct path url_of(const struct kube_api *api, const char *path)
{
    const char *mark = strstr(path, "%N");
    return mark ? path_format("%s%.*s%s%s", api->url, (int)(mark - path), path,
                              api->access.namespace, mark + strlen("%N"))
                : path_format("%s%s", api->url, path);
}

static bool send_once(struct kube_api *api, struct kube_request *request, struct err *err)
{
    request->status = 0;
    if ((!api->http || clock_seconds() >= api->renewal_time) && !connect_anew(api, err)) {
        err->code = ERR_UNAVAILABLE;
        return err_wrap(err, "there is no way to Kubernetes");
    }
    struct path url = url_of(api, request->path);
    char *body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    struct http_request wire = {request->method,
                                url.text,
                                {body ? "Content-Type: application/json" : NULL},
                                .silence_seconds = request->silence_seconds > 0
                                                       ? request->silence_seconds
                                                       : SILENCE_SECONDS,
                                .is_abandoned = request->is_abandoned,
                                .body = slice_of(body ? body : ""),
                                .receive = request->receive ? pass_on : NULL,
                                .context = request};
    struct http_answer answer;
    bool ok = http_client_send(api->http, &wire, &answer, err);
    free(body);
    request->status = answer.status;
    request->answer = answer.body;
    if (!ok)
        explain(&answer, err);
    if (answer.status == 401)
        api->renewal_time = 0;
    return ok;
}

/* A credential may be withdrawn before its time. */
bool kube_api_send(struct kube_api *api, struct kube_request *request, struct err *err)
{
    bool had_credentials = api->http && clock_seconds() < api->renewal_time;
    return send_once(api, request, err) ||
           (had_credentials && request->status == 401 && send_once(api, request, err));
}

json_t *kube_api_json(struct kube_api *api, struct kube_request *request, struct err *err)
{
    if (!kube_api_send(api, request, err))
        return NULL;
    json_t *object = json_loadb(request->answer.data, request->answer.size, 0, NULL);
    if (*json_get_string(object, "kind"))
        return object;
    json_decref(object);
    err_format(err, ERR_UNAVAILABLE, "the answer from %s is not one of Kubernetes'",
               api->access.server);
    return NULL;
}

static json_t *fetch_page(struct kube_api *api, struct kube_request request, const char *token,
                          struct err *err)
{
    struct buf path = BUF_WITH_LIMIT(PATH_MAX);
    buf_printf(&path, "%s%climit=%d&continue=", request.path, strchr(request.path, '?') ? '&' : '?',
               PAGE_ITEMS);
    url_encode(&path, slice_of(token), "");
    request.path = buf_string(&path);
    json_t *page = kube_api_json(api, &request, err);
    buf_fini(&path);
    return page;
}

json_t *kube_api_list(struct kube_api *api, struct kube_request *request, struct err *err)
{
    json_t *items = json_array(), *list = json_pack("{so}", "items", items);
    for (size_t pages = 0; pages < MOST_ITEMS / PAGE_ITEMS; pages++) {
        json_t *page = fetch_page(api, *request, kube_text(list, "metadata.continue"), err);
        if (!page) {
            json_decref(list);
            return NULL;
        }
        json_array_extend(items, json_object_get(page, "items"));
        json_object_set_new(list, "metadata", json_pack("O?", json_object_get(page, "metadata")));
        json_decref(page);
        if (!*kube_text(list, "metadata.continue"))
            return list;
    }
    json_decref(list);
    err_format(err, ERR_UNAVAILABLE, "Kubernetes lists more than %d objects", MOST_ITEMS);
    return NULL;
}

json_t *kube_get(const json_t *object, const char *path)
{
    for (struct slice rest = slice_of(path); rest.size;) {
        struct slice key = slice_take_until(&rest, '.');
        object = json_object_getn(object, key.data, key.size);
    }
    return (json_t *)object;
}

const char *kube_text(const json_t *object, const char *path)
{
    const char *text = json_string_value(kube_get(object, path));
    return text ? text : "";
}
