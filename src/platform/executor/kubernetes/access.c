#include "platform/executor/kubernetes/access.h"

#include <stdlib.h>

#include "base/encoding.h"
#include "base/text.h"
#include "platform/executor/kubernetes/exec_plugin.h"
#include "platform/executor/paths.h"
#include "platform/site/yaml.h"

#define REREAD_SECONDS 60 /* as Kubernetes' own client does */
#define CREDENTIAL_MAX_BYTES MIB
#define MOST_FILES 32

struct kubeconfig {
    struct arena *arena;
    json_t *documents[MOST_FILES];
    const char *paths[MOST_FILES];
    size_t count;
};

/* A context, a cluster or a user. */
struct entry {
    struct arena *arena;
    const json_t *members;
    const char *folder; /* which its paths start from */
};

static const char *keep(struct arena *arena, const char *text)
{
    return arena_copy(arena, slice_of(text)).data;
}

static bool read_text(struct arena *arena, const char *path, const char **text, struct err *err)
{
    struct buf contents = BUF_WITH_LIMIT(CREDENTIAL_MAX_BYTES);
    bool ok = file_read(path, &contents, err);
    struct slice rest = buf_slice(&contents);
    slice_take_prefix(&rest, SLICE("\xef\xbb\xbf"));
    *text = arena_copy(arena, slice_trim(rest)).data;
    buf_fini(&contents);
    return ok;
}

static bool load_in_cluster(struct arena *arena, struct kube_access *access, struct err *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !port)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "there is no kubeconfig, and this is not a pod; set "
                       "executor.kubernetes.kubeconfig");
    access->server = strchr(host, ':') ? word_format(arena, "https://[%s]:%s", host, port)
                                       : word_format(arena, "https://%s:%s", host, port);
    return read_text(arena, SERVICE_ACCOUNT_FOLDER "/token", &access->token, err) &&
           read_text(arena, SERVICE_ACCOUNT_FOLDER "/ca.crt", &access->authority_pem, err) &&
           read_text(arena, SERVICE_ACCOUNT_FOLDER "/namespace", &access->namespace, err);
}

/* As for kubectl, a file of several may be absent. */
static bool load_files(struct kubeconfig *k, const char *list, struct err *err)
{
    for (struct slice rest = slice_of(list); rest.size && k->count < MOST_FILES;) {
        const char *path = arena_copy(k->arena, slice_take_until(&rest, ':')).data;
        if (strchr(list, ':') && !file_exists(path))
            continue;
        if (!(k->documents[k->count] = yaml_load(path, YAML_AS_TEXT, err)))
            return false;
        k->paths[k->count++] = path;
    }
    return true;
}

/* The first file that has one wins. */
static bool find_entry(const struct kubeconfig *k, const char *kind, const char *name,
                       struct entry *entry, struct err *err)
{
    struct nearest nearest = {slice_of(name)};
    for (size_t file = 0; file < k->count; file++) {
        const json_t *list = json_object_get(k->documents[file], path_format("%ss", kind).text);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *item = json_array_get(list, i);
            nearest_offer(&nearest, slice_of(json_get_string(item, "name")));
            if (strcmp(json_get_string(item, "name"), name) != 0)
                continue;
            const char *path = k->paths[file];
            *entry =
                (struct entry){k->arena, json_object_get(item, kind),
                               word_format(k->arena, "%.*s", (int)(path_name(path) - path), path)};
            return true;
        }
    }
    err_format(err, ERR_INVALID_ARGUMENT, "it has no %s \"%s\"", kind,
               text_shown(slice_of(name)).text);
    nearest_suggest(&nearest, err);
    return false;
}

static const char *text_of(const struct entry *e, const char *key)
{
    return keep(e->arena, json_get_string(e->members, key));
}

static const char *path_of(const struct entry *e, const char *path)
{
    return word_format(e->arena, "%s%s", *path == '/' ? "" : e->folder, path);
}

/* KEY-data in base64, or else the file that KEY names. */
static bool read_pem(const struct entry *e, const char *key, const char **pem, struct err *err)
{
    struct slice data = slice_of(text_of(e, path_format("%s-data", key).text));
    *pem = "";
    if (!data.size)
        return !*text_of(e, key) || read_text(e->arena, path_of(e, text_of(e, key)), pem, err);
    struct buf packed = BUF_WITH_LIMIT(CREDENTIAL_MAX_BYTES), decoded = packed;
    for (size_t i = 0; i < data.size; i++) /* `base64` wraps its lines */
        if ((unsigned char)data.data[i] > ' ')
            buf_add_char(&packed, data.data[i]);
    bool ok = base64_decode(&decoded, buf_slice(&packed)) ||
              err_set(err, ERR_INVALID_ARGUMENT, "%s-data is not base64", key);
    *pem = keep(e->arena, buf_string(&decoded));
    buf_fini(&packed);
    buf_fini(&decoded);
    return ok;
}

static bool read_cluster(const struct entry *e, struct kube_access *access, struct err *err)
{
    struct slice server = slice_of(text_of(e, "server"));
    slice_take_suffix(&server, SLICE("/"));
    if (!server.size)
        return err_set(err, ERR_INVALID_ARGUMENT, "its cluster has no server");
    access->server = word_format(e->arena, "%s%.*s", strstr(server.data, "://") ? "" : "https://",
                                 (int)server.size, server.data);
    access->server_name = text_of(e, "tls-server-name");
    access->proxy = text_of(e, "proxy-url");
    access->is_unverified = slice_is_word(slice_of(text_of(e, "insecure-skip-tls-verify")), "true");
    return read_pem(e, "certificate-authority", &access->authority_pem, err);
}

/* To ignore these would be to act as somebody else than the file says. */
static bool refuse_other_ways(const struct entry *user, struct err *err)
{
    static const char *const ways[] = {"auth-provider", "username", "as", "as-groups"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        const json_t *value = json_object_get(user->members, ways[i]);
        if (value && !json_is_null(value))
            return err_set(err, ERR_UNIMPLEMENTED,
                           "its user has \"%s\"; use a token, a client certificate or \"exec\"",
                           ways[i]);
    }
    return true;
}

static bool read_user(const struct entry *e, struct kube_access *access, struct err *err)
{
    const char *certificate, *key, *token_file = text_of(e, "tokenFile");
    access->token = text_of(e, "token");
    if (!refuse_other_ways(e, err) || !read_pem(e, "client-certificate", &certificate, err) ||
        !read_pem(e, "client-key", &key, err) ||
        (*token_file && !read_text(e->arena, path_of(e, token_file), &access->token, err)))
        return false;
    if (!*certificate != !*key)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "its user needs both a client-certificate and a client-key, or neither");
    if (*certificate)
        access->identity_pem = word_format(e->arena, "%s\n%s\n", certificate, key);
    const json_t *exec = json_object_get(e->members, "exec");
    if (!json_is_object(exec) || *access->token || *certificate)
        return true;
    const char *command = json_get_string(exec, "command");
    return exec_plugin_run(e->arena, exec, strchr(command, '/') ? path_of(e, command) : command,
                           access, err);
}

static bool read_context(const struct kubeconfig *k, const char *name, struct kube_access *access,
                         struct err *err)
{
    for (size_t i = 0; i < k->count && !*name; i++)
        name = json_get_string(k->documents[i], "current-context");
    if (!*name)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "it has no current-context; set executor.kubernetes.context");
    struct entry context, cluster, user;
    if (!find_entry(k, "context", name, &context, err) ||
        !find_entry(k, "cluster", text_of(&context, "cluster"), &cluster, err) ||
        !read_cluster(&cluster, access, err))
        return false;
    access->namespace = text_of(&context, "namespace");
    return !*text_of(&context, "user") ||
           (find_entry(k, "user", text_of(&context, "user"), &user, err) &&
            read_user(&user, access, err));
}

static const char *usual_files(struct arena *arena)
{
    const char *list = getenv("KUBECONFIG"), *home = getenv("HOME");
    if (list && *list)
        return list;
    const char *own = word_format(arena, "%s/.kube/config", home ? home : "");
    return file_exists(own) ? own : NULL;
}

bool kube_access_load(struct arena *arena, const struct access_source *source,
                      struct kube_access *access, struct err *err)
{
    *access = (struct kube_access){"", "", "", "", "", false, "", "", REREAD_SECONDS};
    const char *files = source->kubeconfig ? source->kubeconfig : usual_files(arena);
    if (!files)
        return load_in_cluster(arena, access, err);
    struct kubeconfig k = {arena};
    bool ok = load_files(&k, files, err) &&
              (read_context(&k, source->context ? source->context : "", access, err) ||
               err_wrap(err, "the kubeconfig %s", files));
    for (size_t i = 0; i < k.count; i++)
        json_decref(k.documents[i]);
    return ok;
}
