#include <arpa/inet.h>
#include <microhttpd.h>

#include "net/exchange_state.h"

#define MAX_HEADERS 128
#define MAX_HEADER_BYTES (32 * KIB)

struct caller caller_of(const struct sockaddr *peer, bool is_secure)
{
    static const struct ip_range loopback = {{.s6_addr = {[10] = 0xff, 0xff, 127}}, 104};
    struct caller caller = {"local", is_secure, .from_loopback = peer->sa_family == AF_UNIX};
    struct in6_addr ip;
    if (!ip_of_socket(peer, &ip))
        return caller;
    caller.from_loopback = IN6_IS_ADDR_LOOPBACK(&ip) || ip_range_holds(&loopback, &ip);
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        inet_ntop(AF_INET, &ip.s6_addr[12], caller.address, sizeof caller.address);
    else
        inet_ntop(AF_INET6, &ip, caller.address, sizeof caller.address);
    return caller;
}

static struct header *find_header(const struct exchange *x, struct slice name)
{
    struct header *header = STAILQ_FIRST(&x->headers);
    while (header && !slice_is_word(name, header->name))
        header = STAILQ_NEXT(header, link);
    return header;
}

const char *exchange_header(const struct exchange *x, const char *name)
{
    const struct header *header = find_header(x, slice_of(name));
    return header ? header->value : NULL;
}

const struct request_head *exchange_head(const struct exchange *x)
{
    return &x->head;
}

static bool has_too_many_headers(const struct exchange *x)
{
    return x->header_count > MAX_HEADERS || x->header_bytes > MAX_HEADER_BYTES;
}

void exchange_note_header(struct exchange *x, struct slice name, struct slice value)
{
    struct header *header = has_too_many_headers(x) ? NULL : find_header(x, name);
    /* A repeat copies all before it, and HTTP/2 can send one in a byte, so the copy counts too. */
    x->header_bytes += name.size + value.size + (header ? strlen(header->value) : 0);
    x->header_count++;
    if (has_too_many_headers(x))
        return;
    value = slice_trim(value);
    if (header) {
        size_t size = strlen(header->value) + value.size + sizeof ", ";
        char *joined = arena_alloc(&x->arena, size);
        snprintf(joined, size, "%s, %.*s", header->value, (int)value.size, value.data);
        header->value = joined;
        return;
    }
    header = arena_alloc(&x->arena, sizeof *header);
    header->name = arena_copy(&x->arena, name).data;
    header->value = arena_copy(&x->arena, value).data;
    STAILQ_INSERT_TAIL(&x->headers, header, link);
}

static struct slice header_or_empty(const struct exchange *x, const char *name)
{
    const char *value = exchange_header(x, name);
    return slice_of(value ? value : "");
}

/* TensorFlow's Storage client sends both headers: with no body, and with a file in chunks. Neither
 * leaves the body's end in doubt, and the connection is closed after it, as RFC 9112 asks. */
static bool is_tensorflows_framing(const struct exchange *x, const char *coding, const char *length)
{
    if (strcasecmp(coding, "identity") == 0)
        return strcmp(length, "0") == 0;
    return strcasecmp(coding, "chunked") == 0 && strcmp(x->head.method, "PUT") == 0;
}

/* Two parsers that disagree on where a body ends let a request be smuggled, so whatever is in doubt
 * is refused, and its length left unknown, which closes the connection. */
static bool read_length(struct exchange *x, bool ends_here, struct err *err)
{
    const char *length = exchange_header(x, "content-length");
    const char *coding = exchange_header(x, "transfer-encoding");
    size_t digits = length ? strspn(length, "0123456789") : 0;
    if (length && (digits == 0 || digits > 18 || length[digits]))
        return err_set(err, ERR_INVALID_ARGUMENT, "Content-Length must be one whole number");
    if (coding && length && is_tensorflows_framing(x, coding, length)) {
        x->head.content_length = strcasecmp(coding, "identity") == 0 ? 0 : -1;
        return true;
    }
    if (coding)
        return (!length && strcasecmp(coding, "chunked") == 0) ||
               err_set(err, ERR_INVALID_ARGUMENT,
                       "Transfer-Encoding must be chunked, and come without a Content-Length");
    if (!x->head.is_grpc && (length || ends_here))
        x->head.content_length = length ? strtoll(length, NULL, 10) : 0;
    return true;
}

static bool read_host(struct exchange *x, struct slice text, struct endpoint *host, struct err *err)
{
    unsigned usual_port = x->head.is_secure ? 443 : 80;
    *host = (struct endpoint){"localhost", x->all->port};
    if (text.size && !endpoint_parse(text, usual_port, host))
        return err_set(err, ERR_INVALID_ARGUMENT, "the Host header must be one HOST or HOST:PORT");
    char url[sizeof host->host + 32];
    int size = snprintf(url, sizeof url, "http%s://%s", x->head.is_secure ? "s" : "", host->host);
    if (host->port && host->port != usual_port)
        snprintf(url + size, sizeof url - (size_t)size, ":%u", host->port);
    x->head.base_url = arena_copy(&x->arena, slice_of(url)).data;
    if (text.size)
        x->head.host = arena_copy(&x->arena, slice_of(host->host)).data;
    return true;
}

/* Takes the scheme and host off a target such as http://host/path, as a proxy is sent. */
static bool take_absolute_form(struct slice *target, struct slice *host)
{
    if (!slice_take_prefix(target, SLICE("http://")) &&
        !slice_take_prefix(target, SLICE("https://")))
        return false;
    *host = (struct slice){target->data, strcspn(target->data, "/?")};
    *target = slice_from(*target, host->size);
    return true;
}

static unsigned read_target(struct exchange *x, struct err *err)
{
    struct slice target = header_or_empty(x, ":path");
    struct slice host_text =
        header_or_empty(x, exchange_header(x, ":authority") ? ":authority" : "host");
    bool is_absolute = take_absolute_form(&target, &host_text);
    struct endpoint host;
    if (!read_host(x, host_text, &host, err))
        return MHD_HTTP_BAD_REQUEST;
    if (!x->head.is_secure && !x->head.from_loopback) {
        err_format(err, ERR_PERMISSION_DENIED,
                   "plain text is accepted only from the server's own machine; use https://%s:%u",
                   host.host, host.port);
        return MHD_HTTP_FORBIDDEN;
    }
    if (is_absolute && !proxy_answers_for(x->all->proxy, &host)) {
        err_format(err, ERR_PERMISSION_DENIED,
                   "this server is a proxy for https alone, and will not fetch from %s; unset "
                   "http_proxy, or add the host to no_proxy",
                   host.host);
        return MHD_HTTP_FORBIDDEN;
    }
    if (!is_absolute && !slice_starts_with(target, SLICE("/"))) {
        err_format(err, ERR_INVALID_ARGUMENT, "the request's path must begin with a slash");
        return MHD_HTTP_BAD_REQUEST;
    }
    struct slice path = slice_take_until(&target, '?');
    x->head.path = path.size ? arena_copy(&x->arena, path).data : "/";
    x->head.query = target.data;
    return 0;
}

static bool is_grpc(const struct exchange *x)
{
    struct slice type = header_or_empty(x, "content-type");
    return x->transport->is_http2 && slice_take_prefix(&type, SLICE("application/grpc")) &&
           (type.size == 0 || type.data[0] == '+' || type.data[0] == ';');
}

unsigned exchange_read_head(struct exchange *x, bool ends_here, struct err *err)
{
    x->head = (struct request_head){
        .method = header_or_empty(x, ":method").data,
        .path = "",
        .query = "",
        .host = "",
        .base_url = "",
        .peer = x->caller.address,
        .content_length = -1,
        .is_grpc = is_grpc(x),
        .is_secure = x->caller.is_secure,
        .from_loopback = x->caller.from_loopback,
    };
    if (has_too_many_headers(x)) {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "a request may have %d headers, of %zu bytes in all with its URL", MAX_HEADERS,
                   MAX_HEADER_BYTES);
        return MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
    }
    return read_length(x, ends_here, err) ? read_target(x, err) : MHD_HTTP_BAD_REQUEST;
}
