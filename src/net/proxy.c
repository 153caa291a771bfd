#include "net/proxy.h"

#include <ctype.h>

#include "base/encoding.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "net/listener.h"

#define GOOGLE_DOMAIN "googleapis.com"

struct pattern {
    enum { MATCH_ALL, MATCH_HOST, MATCH_DOMAIN, MATCH_RANGE } kind;
    struct endpoint endpoint; /* port 0 stands for any */
    struct ip_range range;
    struct pattern *next;
};

struct proxy {
    struct arena arena;
    const struct authority *authority;
    unsigned own_port;
    struct pattern *allowed, *passed_through, *direct;
    struct upstream *upstream;
};

struct section {
    const char *upstream;
    json_t *allow, *pass_through, *no_proxy;
};

static const struct field section_fields[] = {
    {"upstream", FIELD_TEXT, offsetof(struct section, upstream)},
    {"no_proxy", FIELD_TEXTS, offsetof(struct section, no_proxy)},
    {"allow", FIELD_TEXTS, offsetof(struct section, allow)},
    {"pass_through", FIELD_TEXTS, offsetof(struct section, pass_through)},
    {NULL},
};

/* In no_proxy, by custom, a bare name stands for its whole domain. */
static bool add_pattern(struct proxy *p, struct pattern **list, struct slice text)
{
    struct pattern pattern = {.kind = MATCH_RANGE, .next = *list};
    if (list == &p->direct && slice_equal(text, SLICE("*"))) {
        pattern.kind = MATCH_ALL;
    } else if (!ip_range_parse(text, &pattern.range)) {
        bool is_domain = slice_take_prefix(&text, SLICE("*.")) ||
                         slice_take_prefix(&text, SLICE(".")) || list == &p->direct;
        if (!endpoint_parse(text, 0, &pattern.endpoint))
            return false;
        if (!ip_range_parse(slice_of(pattern.endpoint.host), &pattern.range))
            pattern.kind = is_domain ? MATCH_DOMAIN : MATCH_HOST;
    }
    *list = arena_alloc(&p->arena, sizeof pattern);
    **list = pattern;
    return true;
}

static bool matches(const struct pattern *pattern, const struct endpoint *target,
                    const struct in6_addr *ip)
{
    if (pattern->endpoint.port && pattern->endpoint.port != target->port)
        return false;
    switch (pattern->kind) {
    case MATCH_HOST:
        return strcmp(target->host, pattern->endpoint.host) == 0;
    case MATCH_DOMAIN:
        return host_is_within(target->host, pattern->endpoint.host);
    case MATCH_RANGE:
        return ip && ip_range_holds(&pattern->range, ip);
    case MATCH_ALL:
        break;
    }
    return true;
}

static bool is_listed(const struct pattern *list, const struct endpoint *target,
                      const struct in6_addr *ip)
{
    while (list && !matches(list, target, ip))
        list = list->next;
    return list != NULL;
}

static bool is_ourselves(const struct proxy *p, const struct endpoint *target)
{
    return target->port == p->own_port && (host_is_loopback(slice_of(target->host)) ||
                                           authority_has_name(p->authority, target->host));
}

bool proxy_answers_for(const struct proxy *p, const struct endpoint *target)
{
    if (host_is_within(target->host, GOOGLE_DOMAIN))
        return !is_listed(p->passed_through, target, NULL);
    return is_ourselves(p, target);
}

const struct upstream *proxy_upstream(const struct proxy *p, const struct endpoint *target)
{
    struct in6_addr ip;
    bool is_address = ip_parse(slice_of(target->host), &ip);
    return is_listed(p->direct, target, is_address ? &ip : NULL) ? NULL : p->upstream;
}

/* A last label that starts with a digit may be an address in a form that only the next proxy
 * reads. */
static bool is_public_name(const struct proxy *p, const char *host)
{
    static const char *const local_domains[] = {"localhost", "localdomain", "local",
                                                "internal",  "home.arpa",   "metadata.goog"};
    for (size_t i = 0; i < COUNT_OF(local_domains); i++)
        if (host_is_within(host, local_domains[i]))
            return false;
    const char *dot = strrchr(host, '.');
    return dot && isalpha((unsigned char)dot[1]) && !authority_has_name(p->authority, host);
}

bool proxy_permits(const struct proxy *p, const struct endpoint *target, const struct in6_addr *ip,
                   bool is_own, struct err *err)
{
    const char *kind;
    struct in6_addr reached = ip ? ip_unwrap(ip) : in6addr_any;
    if (ip) {
        kind = guard_classify(ip);
        kind = !kind && is_own ? "an address of this server" : kind;
    } else {
        kind = is_public_name(p, target->host) ? NULL : "a local network";
    }
    return !kind || is_listed(p->allowed, target, ip ? &reached : NULL) ||
           err_set(err, ERR_PERMISSION_DENIED,
                   "%s leads to %s; to reach it, add it to no_proxy, or list it under proxy.allow "
                   "in the server's config.yaml",
                   target->host, kind);
}

static const char *basic_authorization(struct arena *arena, struct slice user_info)
{
    const char *decoded = url_decode(arena, user_info);
    if (!decoded)
        return NULL;
    struct buf pair = BUF_WITH_LIMIT(8 * KIB), value = BUF_WITH_LIMIT(16 * KIB);
    buf_printf(&pair, "%s%s", decoded, strchr(decoded, ':') ? "" : ":");
    buf_add(&value, SLICE("Basic "));
    base64_encode(&value, buf_slice(&pair));
    const char *copy = pair.failed ? NULL : arena_copy(arena, buf_slice(&value)).data;
    buf_fini(&pair);
    buf_fini(&value);
    return copy;
}

static bool set_upstream(struct proxy *p, struct slice url)
{
    struct upstream upstream = {0};
    slice_take_prefix(&url, SLICE("http://"));
    slice_take_suffix(&url, SLICE("/"));
    if (memmem(url.data, url.size, "://", 3))
        return false;
    const char *at = memrchr(url.data, '@', url.size);
    if (at) {
        upstream.authorization = basic_authorization(&p->arena, slice_between(url.data, at));
        url = slice_between(at + 1, url.data + url.size);
    }
    if ((at && !upstream.authorization) || !endpoint_parse(url, 80, &upstream.endpoint))
        return false;
    if (!is_ourselves(p, &upstream.endpoint)) { /* as in a shell that has run `trainyard env` */
        p->upstream = arena_alloc(&p->arena, sizeof upstream);
        *p->upstream = upstream;
    }
    return true;
}

static struct slice variable(const char *name, const char *other_name)
{
    const char *value = getenv(name);
    value = value && *value ? value : getenv(other_name);
    return slice_trim(slice_of(value ? value : ""));
}

/* The URL may hold a password, so no message shows it. */
static bool read_upstream(struct proxy *p, const struct section *s, struct err *err)
{
    static const char form[] = "http://[USER:PASSWORD@]HOST:PORT";
    struct slice url = s->upstream ? slice_of(s->upstream) : variable("https_proxy", "HTTPS_PROXY");
    if (url.size && !slice_is_word(url, "none") && !set_upstream(p, url)) {
        if (s->upstream)
            return err_set(err, ERR_INVALID_ARGUMENT, "\"upstream\" must be %s, or none", form);
        log_warning("https_proxy is not of the form %s, so tunnels to other hosts go direct", form);
    }
    struct slice entries = s->no_proxy ? SLICE("") : variable("no_proxy", "NO_PROXY");
    while (entries.size) /* other programs read it too, so what we cannot read is no error */
        add_pattern(p, &p->direct, slice_trim(slice_take_until(&entries, ',')));
    return true;
}

static bool read_patterns(struct proxy *p, struct pattern **list, const json_t *texts,
                          const char *name, struct err *err)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        struct slice text = json_slice(json_array_get(texts, i));
        if (!add_pattern(p, list, text))
            return err_set(
                err, ERR_INVALID_ARGUMENT,
                "\"%s\" in \"%s\" is not a host, *.DOMAIN or a range such as 10.1.0.0/16",
                text_shown(text).text, name);
        if (list == &p->passed_through && !host_is_within((*list)->endpoint.host, GOOGLE_DOMAIN))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "\"%s\" in \"%s\" is not under " GOOGLE_DOMAIN
                           "; other hosts are tunnelled without being listed",
                           text_shown(text).text, name);
    }
    return true;
}

struct proxy *proxy_new(const json_t *section, const struct authority *authority, unsigned own_port,
                        struct err *err)
{
    struct proxy *p = NEW(struct proxy);
    p->authority = authority;
    p->own_port = own_port;
    struct section s = {0};
    if (fields_read(section, section_fields, &s, err) && read_upstream(p, &s, err) &&
        read_patterns(p, &p->direct, s.no_proxy, "no_proxy", err) &&
        read_patterns(p, &p->allowed, s.allow, "allow", err) &&
        read_patterns(p, &p->passed_through, s.pass_through, "pass_through", err))
        return p;
    err_prefix(err, "in the \"proxy\" section of the configuration");
    proxy_free(p);
    return NULL;
}

void proxy_free(struct proxy *p)
{
    if (!p)
        return;
    arena_fini(&p->arena);
    free(p);
}
