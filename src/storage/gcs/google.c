#include "storage/gcs/google.h"

#include <openssl/pem.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "storage/driver.h"
#include "storage/http_failure.h"
#include "storage/variables.h"

#define ENDPOINT "https://storage.googleapis.com"
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SCOPE "https://www.googleapis.com/auth/devstorage.read_write"
#define METADATA_HOST "metadata.google.internal"
#define CREDENTIALS_VARIABLE "TRAINYARD_GOOGLE_CREDENTIALS"
#define MAX_KEY_BYTES (64 * KIB)
#define RENEWAL_MARGIN_SECONDS 300

enum identity { UNREAD, NOBODY, SERVICE_ACCOUNT, AUTHORIZED_USER, THIS_INSTANCE };

struct google {
    char *const *variables;
    pthread_mutex_t lock;
    enum identity identity;
    json_t *key;
    struct path endpoint;
    struct google_pass pass;
    double renewal_time; /* by clock_seconds; 0 if there is no token */
};

struct google *google_new(char *const *variables)
{
    struct google *g = NEW(struct google);
    g->variables = variables;
    pthread_mutex_init(&g->lock, NULL);
    return g;
}

void google_free(struct google *g)
{
    json_decref(g->key);
    pthread_mutex_destroy(&g->lock);
    free(g);
}

/* In a job, and after `trainyard env`, the standard variables lead Google's clients to Trainyard's
 * server. The files that they name then lie beside this one. */
static const char *redirection(const struct google *g)
{
    return variable(g->variables, "TRAINYARD_CA_FILE");
}

static bool is_trainyards_file(const struct google *g, const char *path)
{
    const char *ours = redirection(g);
    return ours &&
           slice_equal(slice_between(ours, path_name(ours)), slice_between(path, path_name(path)));
}

static bool find_key_file(const struct google *g, struct path *path, struct err *err)
{
    const char *named = variable(g->variables, "GOOGLE_APPLICATION_CREDENTIALS");
    if (named && !is_trainyards_file(g, named)) {
        *path = path_format("%s", named);
        return true;
    }
    const char *home = variable(g->variables, "HOME");
    const char *gcloud = variable(g->variables, "CLOUDSDK_CONFIG");
    *path = path_format("%s%s/application_default_credentials.json",
                        either(gcloud, either(home, "")), gcloud ? "" : "/.config/gcloud");
    return ((gcloud || home) && file_exists(path->text)) ||
           err_set(err, ERR_UNAUTHENTICATED,
                   "there are no credentials for Google: run `gcloud auth application-default "
                   "login`, or set " CREDENTIALS_VARIABLE
                   " to a key, its path, \"metadata\" or \"anonymous\"");
}

static bool check_has(const json_t *key, const char *const *members, struct err *err)
{
    for (; *members; members++)
        if (!*json_get_string(key, *members))
            return err_set(err, ERR_UNAUTHENTICATED, "it has no \"%s\"", *members);
    return true;
}

static bool adopt_key(struct google *g, struct slice text, struct err *err)
{
    json_error_t error;
    slice_take_prefix(&text, SLICE("\xef\xbb\xbf"));
    json_decref(g->key);
    if (!(g->key = json_loadb(text.data, text.size, 0, &error))) /* whose text would quote it */
        return err_set(err, ERR_UNAUTHENTICATED, "it is not JSON, at line %d", error.line);
    const char *type = json_get_string(g->key, "type");
    const char *billed = json_get_string(g->key, "quota_project_id");
    bool is_account = strcmp(type, "service_account") == 0;
    if (!is_account && strcmp(type, "authorized_user") != 0)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "its type is \"%.40s\", and only service_account and authorized_user are "
                       "supported",
                       type);
    if (!check_has(g->key,
                   is_account
                       ? (const char *[]){"client_email", "private_key", NULL}
                       : (const char *[]){"client_id", "client_secret", "refresh_token", NULL},
                   err))
        return false;
    if (*billed && is_header_word(slice_of(billed)))
        snprintf(g->pass.billing, sizeof g->pass.billing, "X-Goog-User-Project: %.100s", billed);
    g->identity = is_account ? SERVICE_ACCOUNT : AUTHORIZED_USER;
    return true;
}

static bool read_key_file(struct google *g, const char *path, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(MAX_KEY_BYTES);
    bool ok = file_read(path, &text, err) && adopt_key(g, buf_slice(&text), err);
    buf_fini(&text);
    if (!ok && err->code == ERR_NOT_FOUND) /* which callers would take for an object's absence */
        err->code = ERR_UNAUTHENTICATED;
    return ok || err_wrap(err, "Google's credentials in %s", path);
}

static bool read_identity(struct google *g, struct err *err)
{
    const char *given = variable(g->variables, CREDENTIALS_VARIABLE);
    struct path path;
    if (!given)
        return find_key_file(g, &path, err) && read_key_file(g, path.text, err);
    if (strpbrk(given, "{\n"))
        return adopt_key(g, slice_of(given), err) || err_wrap(err, CREDENTIALS_VARIABLE);
    g->identity = strcmp(given, "metadata") == 0    ? THIS_INSTANCE
                  : strcmp(given, "anonymous") == 0 ? NOBODY
                                                    : UNREAD;
    if (g->identity != UNREAD)
        return true;
    return file_exists(given) /* or else it may be a garbled key, which is not to be shown */
               ? read_key_file(g, given, err)
               : err_set(err, ERR_UNAUTHENTICATED,
                         CREDENTIALS_VARIABLE " is neither a key in JSON, the path of one, "
                                              "\"metadata\" nor \"anonymous\"");
}

bool google_prepare(struct google *g, struct store *s, struct http_client_settings *route,
                    struct err *err)
{
    pthread_mutex_lock(&g->lock);
    if (g->identity == UNREAD) {
        struct slice url =
            slice_of(either(variable(g->variables, "TRAINYARD_GOOGLE_ENDPOINT"), ENDPOINT));
        slice_take_suffix(&url, SLICE("/"));
        g->endpoint = path_format("%.*s", (int)url.size, url.data);
    }
    bool ok = g->identity != UNREAD || read_identity(g, err);
    s->url = g->endpoint.text;
    s->project = either(
        variable(g->variables, "TRAINYARD_GOOGLE_PROJECT"),
        either(json_get_string(g->key, "project_id"), json_get_string(g->key, "quota_project_id")));
    pthread_mutex_unlock(&g->lock);
    route->direct = redirection(g) != NULL;
    route->tunnel = variable(g->variables, "TRAINYARD_GOOGLE_PROXY");
    return ok;
}

static void add_encoded(struct buf *out, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    base64url_encode(out, slice_of(text ? text : ""));
    free(text);
    json_decref(value);
}

/* RS256, over what `token` holds so far. */
static bool add_signature(struct buf *token, const char *pem, struct err *err)
{
    BIO *source = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, ""); /* never a prompt */
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char signature[1024];
    size_t size = sizeof signature;
    bool ok = key && EVP_PKEY_is_a(key, "RSA") &&
              EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(context, signature, &size, (const unsigned char *)token->data,
                             token->size) == 1;
    buf_add_char(token, '.');
    base64url_encode(token, (struct slice){(const char *)signature, ok ? size : 0});
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(source);
    return ok || err_set(err, ERR_UNAUTHENTICATED, "its private_key is not an RSA key in PEM");
}

/* RFC 7523. */
static bool write_assertion(const json_t *key, const char *url, struct buf *form, struct err *err)
{
    json_int_t now = timestamp_now() / SECOND_US;
    struct buf token = BUF_WITH_LIMIT(MAX_KEY_BYTES);
    add_encoded(&token, json_pack("{ss ss sO*}", "alg", "RS256", "typ", "JWT", "kid",
                                  json_object_get(key, "private_key_id")));
    buf_add_char(&token, '.');
    add_encoded(&token, json_pack("{ss ss ss sI sI}", "iss", json_get_string(key, "client_email"),
                                  "scope", SCOPE, "aud", url, "iat", now, "exp", now + 3600));
    bool ok = add_signature(&token, json_get_string(key, "private_key"), err);
    buf_printf(form,
               "grant_type=urn%%3Aietf%%3Aparams%%3Aoauth%%3Agrant-type%%3Ajwt-bearer"
               "&assertion=%s",
               buf_string(&token));
    buf_fini(&token);
    return ok;
}

static void write_refresh(const json_t *key, struct buf *form)
{
    static const char *const members[] = {"client_id", "client_secret", "refresh_token"};
    buf_printf(form, "grant_type=refresh_token");
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        buf_printf(form, "&%s=", members[i]);
        url_encode(form, json_slice(json_object_get(key, members[i])), "");
    }
}

static bool ask_for_token(struct google *g, const struct store *s, struct http_request request,
                          struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    struct http_answer answer;
    while (!driver_try(s, request, &answer, err))
        if (!driver_may_retry(s, &answer, &backoff, err))
            return false;
    json_t *grant = http_answer_json(&answer, request.url, err);
    struct slice token = json_slice(json_object_get(grant, "access_token"));
    double life = json_get_number(grant, "expires_in");
    bool ok = token.size && token.size < sizeof g->pass.authorization - 32 && is_header_word(token);
    if (ok) {
        snprintf(g->pass.authorization, sizeof g->pass.authorization, "Authorization: Bearer %s",
                 token.data);
        g->renewal_time = clock_seconds() + MAX(life / 2, life - RENEWAL_MARGIN_SECONDS);
    }
    json_decref(grant);
    return ok || err_set(err, ERR_UNAUTHENTICATED, "%s gave none", http_origin(request.url).text);
}

static bool ask_instance(struct google *g, const struct store *s, struct err *err)
{
    struct path url =
        path_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                    either(variable(g->variables, "GCE_METADATA_HOST"), METADATA_HOST));
    struct store local = *s;
    local.client =
        http_client_new(&(struct http_client_settings){.direct = true, .is_foreign = true}, err);
    bool ok =
        local.client &&
        ask_for_token(g, &local,
                      (struct http_request){"GET", url.text, {"Metadata-Flavor: Google"}}, err);
    http_client_free(local.client);
    return ok;
}

static bool trade_key(struct google *g, const struct store *s, struct err *err)
{
    const char *url = either(json_get_string(g->key, "token_uri"), TOKEN_URL);
    struct buf form = BUF_WITH_LIMIT(4 * MAX_KEY_BYTES);
    if (g->identity == AUTHORIZED_USER)
        write_refresh(g->key, &form);
    bool ok = g->identity == AUTHORIZED_USER || write_assertion(g->key, url, &form, err);
    struct http_request request = {
        "POST", url, {"Content-Type: application/x-www-form-urlencoded"}, .body = buf_slice(&form)};
    ok = ok && ask_for_token(g, s, request, err);
    buf_fini(&form);
    return ok;
}

bool google_get_pass(struct google *g, const struct store *s, struct google_pass *pass,
                     struct err *err)
{
    pthread_mutex_lock(&g->lock);
    bool ok = g->identity == NOBODY || clock_seconds() < g->renewal_time ||
              (g->identity == THIS_INSTANCE ? ask_instance : trade_key)(g, s, err);
    *pass = g->pass;
    pthread_mutex_unlock(&g->lock);
    if (!ok && err->code != ERR_CANCELLED && err->code != ERR_UNAVAILABLE)
        err->code = ERR_UNAUTHENTICATED;
    return ok || err_wrap(err, "cannot get a token from Google");
}

void google_forget_pass(struct google *g, const struct google_pass *refused)
{
    pthread_mutex_lock(&g->lock);
    if (strcmp(refused->authorization, g->pass.authorization) == 0)
        g->renewal_time = 0;
    pthread_mutex_unlock(&g->lock);
}
