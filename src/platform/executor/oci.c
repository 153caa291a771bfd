#include "platform/executor/oci.h"

#include <openssl/sha.h>

#include "base/encoding.h"
#include "base/file.h"
#include "platform/executor/variables.h"
#include "runner/image.h"
#include "storage/http_client.h"

#define DOCUMENT_MAX_BYTES (4 * MIB)
#define DESCRIPTION_MAX_BYTES (100 * KIB) /* it travels in a variable */
#define HEADER_MAX_BYTES (16 * KIB)
#define REQUEST_SECONDS 4
#define MOST_REDIRECTS 3

#define ACCEPT_MANIFESTS                                                                           \
    "Accept: application/vnd.oci.image.index.v1+json, "                                            \
    "application/vnd.oci.image.manifest.v1+json, "                                                 \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

struct inquiry {
    struct arena *arena;
    const struct post_replica *replica;
    struct http_client *http;
    const char *origin, *name;
    const char *authorization; /* a whole header, or NULL */
    struct buf body;
    struct http_answer answer;
};

const char *oci_challenge_get(struct arena *arena, struct slice header, const char *name)
{
    slice_take_until(&header, ' ');
    while (header.size) {
        struct slice key = slice_trim(slice_take_until(&header, '='));
        bool is_quoted = slice_take_prefix(&header, SLICE("\""));
        struct slice value = slice_take_until(&header, is_quoted ? '"' : ',');
        if (is_quoted)
            slice_take_until(&header, ',');
        if (slice_is_word(key, name))
            return arena_copy(arena, value).data;
    }
    return "";
}

static bool gather(void *body, const struct http_answer *answer, struct slice bytes,
                   struct err *err)
{
    buf_add(body, bytes);
    return buf_check(body, "the registry's answer", err);
}

static bool get(struct inquiry *q, const char *url, const char *authorization, struct err *err)
{
    q->answer = (struct http_answer){0};
    if (!q->replica->is_insecure && !slice_starts_with(slice_of(url), SLICE("https://")))
        return err_set(err, ERR_FAILED_PRECONDITION, "the registry leads to a URL without TLS");
    buf_clear(&q->body);
    struct http_request request = {
        "GET", url, {ACCEPT_MANIFESTS, authorization}, .receive = gather, .context = &q->body};
    return http_client_send(q->http, &request, &q->answer, err);
}

static const char *basic_authorization(struct inquiry *q)
{
    if (!q->replica->login)
        return NULL;
    struct buf text = BUF_WITH_LIMIT(HEADER_MAX_BYTES);
    base64_encode(&text, slice_of(q->replica->login));
    const char *header = word_format(q->arena, "Authorization: Basic %s", buf_string(&text));
    buf_fini(&text);
    return header;
}

static bool is_printable(const char *token)
{
    while (*token > ' ' && *token < 0x7f)
        token++;
    return !*token;
}

static bool fetch_token(struct inquiry *q, struct slice challenge, struct err *err)
{
    const char *realm = oci_challenge_get(q->arena, challenge, "realm");
    struct buf url = BUF_WITH_LIMIT(HEADER_MAX_BYTES);
    buf_printf(&url, "%s%cscope=repository:%s:pull&service=", realm, strchr(realm, '?') ? '&' : '?',
               q->name);
    url_encode(&url, slice_of(oci_challenge_get(q->arena, challenge, "service")), "");
    bool ok = get(q, buf_string(&url), basic_authorization(q), err);
    buf_fini(&url);
    json_t *grant = ok ? json_loadb(buf_string(&q->body), q->body.size, 0, NULL) : NULL;
    const char *token = json_get_string(grant, "token");
    token = *token ? token : json_get_string(grant, "access_token");
    q->authorization = word_format(q->arena, "Authorization: Bearer %s", token);
    ok = ok && ((*token && is_printable(token)) ||
                err_set(err, ERR_UNAUTHENTICATED, "the registry has given no token"));
    json_decref(grant);
    return ok;
}

/* After a 401, whose error stands if there is nothing to answer it with. */
static bool log_in(struct inquiry *q, struct err *err)
{
    struct slice challenge = http_answer_header(&q->answer, "WWW-Authenticate"), rest = challenge;
    if (slice_is_word(slice_take_until(&rest, ' '), "Bearer"))
        return fetch_token(q, challenge, err);
    return (q->authorization = basic_authorization(q));
}

/* Blobs are often kept elsewhere, where our credential must not go. */
static bool follow(struct inquiry *q, const char *url, struct err *err)
{
    bool ok = get(q, url, q->authorization, err);
    if (q->answer.status == 401 && !q->authorization)
        ok = log_in(q, err) && get(q, url, q->authorization, err);
    for (int hops = 0; q->answer.status / 100 == 3 && hops < MOST_REDIRECTS; hops++) {
        struct slice place = http_answer_header(&q->answer, "Location");
        bool stays = slice_starts_with(place, SLICE("/"));
        url = word_format(q->arena, "%s%.*s", stays ? q->origin : "", (int)place.size, place.data);
        ok = get(q, url, stays ? q->authorization : NULL, err);
    }
    return ok;
}

static const char *digest_of_body(struct inquiry *q)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)buf_string(&q->body), q->body.size, hash);
    struct buf text = BUF_WITH_LIMIT(KIB);
    hex_encode(&text, (struct slice){(const char *)hash, sizeof hash});
    const char *digest = word_format(q->arena, "sha256:%s", buf_string(&text));
    buf_fini(&text);
    return digest;
}

static json_t *fetch(struct inquiry *q, const char *kind, const char *key, struct err *err)
{
    if (!follow(q, word_format(q->arena, "%s/v2/%s/%s/%s", q->origin, q->name, kind, key), err))
        return NULL;
    json_t *document = json_loadb(buf_string(&q->body), q->body.size, 0, NULL);
    if (json_is_object(document) && (!strchr(key, ':') || strcmp(key, digest_of_body(q)) == 0))
        return document;
    json_decref(document);
    err_format(err, ERR_DATA_LOSS, "the registry's answer for %s is damaged", key);
    return NULL;
}

/* It takes the document that holds `descriptor`. */
static json_t *fetch_part(struct inquiry *q, const char *kind, json_t *document,
                          const json_t *descriptor, struct err *err)
{
    const char *digest = json_get_string(descriptor, "digest");
    json_t *part = NULL;
    if (reference_is_digest(slice_of(digest)))
        part = fetch(q, kind, digest, err);
    else
        err_format(err, ERR_FAILED_PRECONDITION, "it is not an image for Linux");
    json_decref(document);
    return part;
}

/* Nodes may be of another architecture than we are, but an image's builds seldom differ in this. */
static const json_t *choose_build(const json_t *builds)
{
    const json_t *chosen = NULL;
    for (size_t i = 0; i < json_array_size(builds); i++) {
        const json_t *build = json_array_get(builds, i);
        if (strcmp(json_get_string(json_object_get(build, "platform"), "os"), "linux") == 0 &&
            (!chosen || strcmp(json_get_string(json_object_get(build, "platform"), "architecture"),
                               ARCHITECTURE) == 0))
            chosen = build;
    }
    return chosen;
}

const char *oci_description(struct arena *arena, const char *digest, const json_t *settings)
{
    struct image image = {digest, json_get_string(json_object_get(settings, "config"), "User")};
    words_add_strings(arena, &image.entrypoint,
                      json_object_get(json_object_get(settings, "config"), "Entrypoint"));
    words_add_strings(arena, &image.cmd,
                      json_object_get(json_object_get(settings, "config"), "Cmd"));
    struct buf out = BUF_WITH_LIMIT(DESCRIPTION_MAX_BYTES);
    image_format(&image, &out);
    const char *description = out.failed ? NULL : arena_copy(arena, buf_slice(&out)).data;
    buf_fini(&out);
    return description;
}

static json_t *fetch_manifest(struct inquiry *q, struct err *err)
{
    const struct reference *image = &q->replica->reference;
    const char *host =
        strcmp(image->registry, DOCKER_HUB) == 0 ? "registry-1." DOCKER_HUB : image->registry;
    const char *key = image->digest ? image->digest : strrchr(image->whole, ':') + 1;
    q->name = image->repository + strlen(image->registry) + 1;
    q->origin = word_format(q->arena, "https://%s", host);
    json_t *manifest = fetch(q, "manifests", key, err);
    if (manifest || q->answer.status || !q->replica->is_insecure)
        return manifest;
    q->origin = word_format(q->arena, "http://%s", host);
    return fetch(q, "manifests", key, err);
}

static bool describe(struct inquiry *q, const char **digest, const char **description,
                     struct err *err)
{
    json_t *document = fetch_manifest(q, err);
    *digest = digest_of_body(q);
    const json_t *builds = json_object_get(document, "manifests");
    if (builds)
        document = fetch_part(q, "manifests", document, choose_build(builds), err);
    if (document)
        document = fetch_part(q, "blobs", document, json_object_get(document, "config"), err);
    bool ok = document && ((*description = oci_description(q->arena, *digest, document)) ||
                           err_set(err, ERR_OUT_OF_RANGE, "its ENTRYPOINT and CMD are too long"));
    json_decref(document);
    return ok;
}

bool oci_describe(struct arena *arena, const struct post_replica *replica, const char **digest,
                  const char **description, struct err *err)
{
    struct http_client_settings settings = {
        .is_foreign = true, .unverified = replica->is_insecure, .most_seconds = REQUEST_SECONDS};
    struct inquiry q = {arena, replica, http_client_new(&settings, err),
                        .body = BUF_WITH_LIMIT(DOCUMENT_MAX_BYTES)};
    bool ok = q.http && describe(&q, digest, description, err);
    http_client_free(q.http);
    buf_fini(&q.body);
    return ok;
}
