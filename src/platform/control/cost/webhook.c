#include "platform/control/cost/webhook.h"

#include <netdb.h>
#include <openssl/hmac.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/timestamp.h"
#include "net/destination.h"
#include "storage/http_client.h"

#define PATIENCE_SECONDS 10.0

bool webhook_parse(const char *url, struct endpoint *target, struct err *err)
{
    struct slice rest = slice_of(url);
    if (rest.size > WEBHOOK_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "the webhook may have at most %d bytes",
                       WEBHOOK_MAX_BYTES);
    bool is_secure = slice_take_prefix(&rest, SLICE("https://"));
    bool ok = is_secure || slice_take_prefix(&rest, SLICE("http://"));
    for (const char *c = url; ok && *c; c++)
        ok = *c > ' ' && *c < 0x7f && *c != '\\';
    rest.size = strcspn(rest.data, "/?#");
    return (ok && !memchr(rest.data, '@', rest.size) &&
            endpoint_parse(rest, is_secure ? 443 : 80, target)) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "a webhook must be like https://HOST/PATH, in ASCII, with no space or password");
}

/* The advice in a message for another kind of caller, after a semicolon, does not hold here. */
static bool advise(struct err *err, const char *advice)
{
    err->message[strcspn(err->message, ";")] = '\0';
    err_append(err, "%s", advice);
    return false;
}

static bool find(const struct proxy *proxy, const struct endpoint *target, struct destination *to,
                 struct err *err)
{
    if (destination_find(proxy, target, to, err))
        return true;
    if (err->code != ERR_PERMISSION_DENIED)
        return false;
    err->code = ERR_INVALID_ARGUMENT;
    return advise(err, "; a webhook may go there only if the server's config.yaml lists it under "
                       "proxy.allow");
}

bool webhook_check(const struct proxy *proxy, const char *url, struct err *err)
{
    struct endpoint target;
    struct in6_addr ip;
    struct destination to;
    return webhook_parse(url, &target, err) &&
           (!ip_parse(slice_of(target.host), &ip) || proxy_upstream(proxy, &target) ||
            find(proxy, &target, &to, err));
}

/* The time is signed too, so that a receiver can refuse a replay. */
static struct path signature_header(const char *secret, struct slice body)
{
    long long now = timestamp_now() / SECOND_US;
    struct buf text = BUF_WITH_LIMIT(MIB);
    buf_printf(&text, "%lld.", now);
    buf_add(&text, body);
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    HMAC(EVP_sha256(), secret, (int)strlen(secret), (const unsigned char *)text.data, text.size,
         mac, &size);
    buf_clear(&text);
    hex_encode(&text, (struct slice){(const char *)mac, size});
    struct path header = path_format("Trainyard-Signature: t=%lld,v1=%s", now, buf_string(&text));
    buf_fini(&text);
    return header;
}

static struct path address_text(const struct address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(&address->any, address->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return strchr(host, ':') ? path_format("[%s]:%s", host, port)
                             : path_format("%s:%s", host, port);
}

static bool discard(void *context, const struct http_answer *answer, struct slice bytes,
                    struct err *err)
{
    return true;
}

/* Returns the answer's status, or 0 if there was none. */
static unsigned post_by(const struct endpoint *target, const struct upstream *upstream,
                        const struct address *address, const struct http_request *request,
                        struct err *err)
{
    struct path hop = address_text(address), end = path_format("%s:%u", target->host, target->port);
    struct http_client_settings settings = {
        .direct = true,
        .connect_to = upstream ? end.text : hop.text,
        .tunnel = upstream ? hop.text : NULL,
        .tunnel_authorization = upstream ? upstream->authorization : NULL,
        .most_seconds = PATIENCE_SECONDS,
    };
    struct http_answer answer = {0};
    struct http_client *client = http_client_new(&settings, err);
    if (!client || !http_client_send(client, request, &answer, err))
        advise(err, "");
    http_client_free(client);
    return answer.status;
}

bool webhook_post(const struct proxy *proxy, const struct webhook *hook, struct slice body,
                  const atomic_bool *is_stopping, struct err *err)
{
    struct endpoint target;
    struct destination to;
    if (!webhook_parse(hook->url, &target, err) || !find(proxy, &target, &to, err))
        return false;
    struct path signature = signature_header(hook->secret.text, body);
    struct http_request request = {"POST",
                                   hook->url,
                                   {"Content-Type: application/json", signature.text},
                                   .is_abandoned = is_stopping,
                                   .body = body,
                                   .receive = discard};
    unsigned status = 0;
    for (size_t i = 0; i < to.count && !status && !*is_stopping; i++)
        status = post_by(&target, to.upstream, &to.addresses[i], &request, err);
    if (status && status / 100 != 2)
        return err_set(err, ERR_UNAVAILABLE, "%s answered %u%s", target.host, status,
                       status / 100 == 3 ? ", and a redirect is not followed" : "");
    return status != 0;
}
