#include "net/opening.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>

#include "base/encoding.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define HTTP2_PREFACE SLICE("PRI * HTTP/2.0")
#define CONNECT_METHOD SLICE("CONNECT ")

static bool parse_port(struct slice text, unsigned *port)
{
    *port = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]) || *port > UINT16_MAX)
            return false;
        *port = *port * 10 + (unsigned)(text.data[i] - '0');
    }
    return *port >= 1 && *port <= UINT16_MAX;
}

/* Rewrites the address in its shortest form, so that equal addresses are equal texts. */
static bool parse_bracketed(struct slice text, struct endpoint *out)
{
    struct in6_addr address;
    char plain[INET6_ADDRSTRLEN] = "";
    if (text.size >= sizeof plain || memchr(text.data, '\0', text.size))
        return false;
    memcpy(plain, text.data, text.size);
    if (inet_pton(AF_INET6, plain, &address) != 1)
        return false;
    inet_ntop(AF_INET6, &address, plain, sizeof plain);
    stpcpy(stpcpy(stpcpy(out->host, "["), plain), "]");
    return true;
}

static bool parse_name(struct slice text, struct endpoint *out)
{
    slice_take_suffix(&text, SLICE("."));
    if (text.size == 0 || text.size >= sizeof out->host)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        bool parts_labels = c == '.' && i > 0 && i + 1 < text.size && text.data[i - 1] != '.';
        if (!(isascii(c) && isalnum(c)) && c != '-' && c != '_' && !parts_labels)
            return false;
        out->host[i] = (char)tolower(c);
    }
    return true;
}

bool endpoint_parse(struct slice text, unsigned default_port, struct endpoint *out)
{
    *out = (struct endpoint){.port = default_port};
    const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    if (colon && !slice_ends_with(text, SLICE("]"))) {
        if (!parse_port(slice_between(colon + 1, text.data + text.size), &out->port))
            return false;
        text = slice_between(text.data, colon);
    }
    if (slice_take_prefix(&text, SLICE("[")))
        return slice_take_suffix(&text, SLICE("]")) && parse_bracketed(text, out);
    return parse_name(text, out);
}

bool host_is_within(const char *host, const char *domain)
{
    struct slice rest = slice_of(host);
    return slice_take_suffix(&rest, slice_of(domain)) &&
           (rest.size == 0 || slice_ends_with(rest, SLICE(".")));
}

static struct slice take_line(struct slice *rest)
{
    struct slice line = slice_take_until(rest, '\n');
    slice_take_suffix(&line, SLICE("\r"));
    return line;
}

size_t head_size(struct slice bytes)
{
    struct slice rest = bytes;
    while (rest.size && memchr(rest.data, '\n', rest.size))
        if (take_line(&rest).size == 0)
            return bytes.size - rest.size;
    return 0;
}

static bool parse_connect(struct slice bytes, struct opening *out, struct err *err)
{
    size_t size = head_size((struct slice){bytes.data, MIN(bytes.size, OPENING_MAX_BYTES)});
    if (size == 0)
        return bytes.size < OPENING_MAX_BYTES ||
               err_set(err, ERR_INVALID_ARGUMENT, "the headers of a CONNECT may have %zu bytes",
                       OPENING_MAX_BYTES);

    struct slice rest = slice_between(bytes.data + CONNECT_METHOD.size, bytes.data + size);
    struct slice version = take_line(&rest), target = slice_take_until(&version, ' ');
    if (!endpoint_parse(target, 0, &out->target) || out->target.port == 0 ||
        !(slice_equal(version, SLICE("HTTP/1.0")) || slice_equal(version, SLICE("HTTP/1.1"))))
        return err_set(err, ERR_INVALID_ARGUMENT, "expected CONNECT HOST:PORT HTTP/1.1");
    while (rest.size) {
        struct slice value = take_line(&rest), name = slice_take_until(&value, ':');
        if (slice_is_word(name, "proxy-authorization"))
            out->authorization = slice_trim(value);
    }
    out->kind = OPENING_CONNECT;
    out->size_bytes = size;
    return true;
}

bool opening_parse(struct slice bytes, struct opening *out, struct err *err)
{
    *out = (struct opening){OPENING_INCOMPLETE};
    if (slice_starts_with(bytes, CONNECT_METHOD))
        return parse_connect(bytes, out, err);
    if (slice_starts_with(bytes, HTTP2_PREFACE))
        out->kind = OPENING_HTTP2;
    else if (!slice_starts_with(HTTP2_PREFACE, bytes) && !slice_starts_with(CONNECT_METHOD, bytes))
        out->kind = bytes.data[0] == TLS_HANDSHAKE_RECORD ? OPENING_TLS : OPENING_HTTP1;
    return true;
}

bool opening_password(struct slice authorization, struct buf *password)
{
    struct buf decoded = BUF_WITH_LIMIT(OPENING_MAX_BYTES);
    bool ok = slice_is_word(slice_take_until(&authorization, ' '), "basic") &&
              base64_decode(&decoded, slice_trim(authorization));
    struct slice rest = buf_slice(&decoded);
    slice_take_until(&rest, ':');
    if (ok)
        buf_add(password, rest);
    buf_fini(&decoded);
    return ok && rest.size > 0 && !password->failed;
}
