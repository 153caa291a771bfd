#include "net/response.h"

#include <ctype.h>
#include <stdint.h>

#include "base/text.h"

struct response response_start(size_t max_body_bytes)
{
    return (struct response){.body = BUF_WITH_LIMIT(max_body_bytes),
                             .line = BUF_WITH_LIMIT(RESPONSE_MAX_HEAD_BYTES)};
}

void response_fini(struct response *r)
{
    buf_fini(&r->body);
    buf_fini(&r->line);
}

static bool reject(const char *what, struct slice text, struct err *err)
{
    return err_set(err, ERR_INTERNAL, "\"%s\" is not %s", text_shown(text).text, what);
}

static bool check_room(const struct response *r, size_t more_bytes, struct err *err)
{
    return more_bytes <= r->body.limit - r->body.size ||
           err_set(err, ERR_INTERNAL, "it is larger than the limit of %zu bytes", r->body.limit);
}

/* One that does not fit becomes SIZE_MAX. */
static bool parse_size(struct slice digits, size_t base, size_t *size)
{
    *size = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int c = (unsigned char)digits.data[i];
        if (!(base == 16 ? isxdigit(c) : isdigit(c)))
            return false;
        size_t digit = (size_t)(isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
        *size = *size > (SIZE_MAX - digit) / base ? SIZE_MAX : *size * base + digit;
    }
    return digits.size > 0;
}

static bool read_status(struct response *r, struct slice line, struct err *err)
{
    struct slice rest = line, version = slice_take_until(&rest, ' ');
    size_t status;
    r->keeps_alive = slice_equal(version, SLICE("HTTP/1.1"));
    if (!(r->keeps_alive || slice_equal(version, SLICE("HTTP/1.0"))) ||
        !parse_size(slice_take_until(&rest, ' '), 10, &status) || status < 100 || status > 599)
        return reject("an HTTP status line", line, err);
    r->status = (unsigned)status;
    r->part = RESPONSE_HEADERS;
    return true;
}

static bool read_length(struct response *r, struct slice value, struct err *err)
{
    size_t size;
    if (!parse_size(value, 10, &size) || (r->has_length && size != r->missing_bytes))
        return reject("its one Content-Length", value, err);
    r->has_length = true;
    r->missing_bytes = size;
    return true;
}

static bool read_header(struct response *r, struct slice line, struct err *err)
{
    struct slice value = line, name = slice_take_until(&value, ':');
    if (name.size == line.size)
        return reject("a header", line, err);
    value = slice_trim(value);
    if (slice_is_word(name, "content-length"))
        return read_length(r, value, err);
    if (slice_is_word(name, "transfer-encoding")) {
        r->is_chunked = slice_is_word(value, "chunked");
        return r->is_chunked || reject("a Transfer-Encoding that was asked for", value, err);
    }
    if (slice_is_word(name, "content-encoding"))
        return value.size == 0 || slice_is_word(value, "identity") ||
               reject("a Content-Encoding that was asked for", value, err);
    if (slice_is_word(name, "connection")) {
        while (value.size)
            r->keeps_alive &= !slice_is_word(slice_trim(slice_take_until(&value, ',')), "close");
    } else if (slice_is_word(name, "content-type") && value.size < sizeof r->content_type) {
        memcpy(r->content_type, value.data, value.size);
        r->content_type[value.size] = '\0';
    }
    return true;
}

static bool begin_body(struct response *r, struct err *err)
{
    if (r->status < 200) { /* the real answer follows */
        *r = (struct response){.body = r->body, .line = r->line, .head_bytes = r->head_bytes};
    } else if (r->status == 204 || r->status == 304) {
        r->part = RESPONSE_WHOLE;
        r->keeps_alive &= !r->is_chunked && r->missing_bytes == 0;
    } else if (r->is_chunked) {
        r->part = RESPONSE_CHUNK_SIZE;
        r->keeps_alive &= !r->has_length;
    } else if (r->has_length) {
        r->part = r->missing_bytes ? RESPONSE_SIZED_BODY : RESPONSE_WHOLE;
        return check_room(r, r->missing_bytes, err);
    } else {
        r->part = RESPONSE_OPEN_BODY;
        r->keeps_alive = false;
    }
    return true;
}

static bool read_chunk_size(struct response *r, struct slice line, struct err *err)
{
    struct slice rest = line;
    if (!parse_size(slice_trim(slice_take_until(&rest, ';')), 16, &r->missing_bytes))
        return reject("the size of a chunk", line, err);
    r->part = r->missing_bytes ? RESPONSE_CHUNK : RESPONSE_TRAILERS;
    r->head_bytes = 0; /* a body may have any number of chunks */
    return check_room(r, r->missing_bytes, err);
}

static bool read_line(struct response *r, struct slice line, struct err *err)
{
    slice_take_suffix(&line, SLICE("\r"));
    switch (r->part) {
    case RESPONSE_STATUS:
        return read_status(r, line, err);
    case RESPONSE_HEADERS:
        return line.size ? read_header(r, line, err) : begin_body(r, err);
    case RESPONSE_CHUNK_SIZE:
        return read_chunk_size(r, line, err);
    case RESPONSE_CHUNK_END:
        r->part = RESPONSE_CHUNK_SIZE;
        return line.size == 0 || reject("the end of a chunk", line, err);
    default:
        r->part = line.size ? RESPONSE_TRAILERS : RESPONSE_WHOLE;
        return true;
    }
}

static bool take_line(struct response *r, struct slice *piece, struct err *err)
{
    size_t size = piece->size;
    struct slice line = slice_take_until(piece, '\n');
    r->head_bytes += size - piece->size;
    if (r->head_bytes > RESPONSE_MAX_HEAD_BYTES)
        return err_set(err, ERR_INTERNAL, "its headers are longer than %zu bytes",
                       RESPONSE_MAX_HEAD_BYTES);
    bool is_whole = line.size < size;
    if (is_whole && !r->line.size)
        return read_line(r, line, err);
    buf_add(&r->line, line);
    if (!is_whole)
        return true;
    bool ok = read_line(r, buf_slice(&r->line), err);
    buf_clear(&r->line);
    return ok;
}

static bool take_body(struct response *r, struct slice *piece, struct err *err)
{
    bool is_open = r->part == RESPONSE_OPEN_BODY;
    size_t size = is_open ? piece->size : MIN(piece->size, r->missing_bytes);
    if (!check_room(r, size, err))
        return false;
    buf_add(&r->body, (struct slice){piece->data, size});
    *piece = slice_from(*piece, size);
    if (!is_open && (r->missing_bytes -= size) == 0)
        r->part = r->part == RESPONSE_CHUNK ? RESPONSE_CHUNK_END : RESPONSE_WHOLE;
    return !r->body.failed || err_set(err, ERR_INTERNAL, "there is no memory for it");
}

bool response_read(struct response *r, struct slice piece, struct err *err)
{
    while (piece.size && r->part != RESPONSE_WHOLE) {
        bool is_body = r->part == RESPONSE_SIZED_BODY || r->part == RESPONSE_OPEN_BODY ||
                       r->part == RESPONSE_CHUNK;
        if (!(is_body ? take_body(r, &piece, err) : take_line(r, &piece, err)))
            return false;
    }
    r->keeps_alive &= piece.size == 0; /* what is left would pass for the next caller's answer */
    return true;
}

bool response_end(struct response *r)
{
    if (r->part == RESPONSE_OPEN_BODY)
        r->part = RESPONSE_WHOLE;
    r->keeps_alive = false;
    return r->part == RESPONSE_WHOLE;
}
