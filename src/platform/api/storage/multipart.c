#include "platform/api/storage/multipart.h"

#include <stdio.h>

#define STEP_BYTES (64 * KIB)
#define MAX_PADDING 64 /* of spaces after a boundary */

bool mime_take_headers(struct slice *text, struct slice *headers)
{
    for (struct slice rest = *text; rest.size && memchr(rest.data, '\n', rest.size);) {
        struct slice line = slice_take_until(&rest, '\n');
        if (line.size == 0 || slice_equal(line, SLICE("\r"))) {
            *headers = slice_between(text->data, line.data);
            *text = rest;
            return true;
        }
    }
    return false;
}

struct slice mime_header(struct slice headers, const char *name)
{
    size_t size = strlen(name);
    while (headers.size) {
        struct slice line = slice_take_until(&headers, '\n');
        if (line.size > size && line.data[size] == ':' && strncasecmp(line.data, name, size) == 0)
            return slice_trim(slice_from(line, size + 1));
    }
    return SLICE("");
}

/* gcloud puts it in single quotes, which the RFC would take as part of it. */
static struct slice boundary_of(struct slice type)
{
    struct slice name = slice_trim(slice_take_until(&type, ';'));
    if (!slice_is_word(slice_take_until(&name, '/'), "multipart"))
        return SLICE("");
    while (type.size) {
        struct slice value = slice_take_until(&type, ';');
        if (!slice_is_word(slice_trim(slice_take_until(&value, '=')), "boundary"))
            continue;
        value = slice_trim(value);
        bool is_quoted = value.size >= 2 && (*value.data == '"' || *value.data == '\'') &&
                         value.data[value.size - 1] == *value.data;
        return is_quoted ? (struct slice){value.data + 1, value.size - 2} : value;
    }
    return SLICE("");
}

bool multipart_init(struct multipart *m, const char *content_type,
                    const struct multipart_events *events, void *context, struct err *err)
{
    *m = (struct multipart){events, context, .pending = BUF_WITH_LIMIT(4 * STEP_BYTES)};
    struct slice boundary = boundary_of(slice_of(content_type ? content_type : ""));
    if (boundary.size == 0 || boundary.size > MULTIPART_MAX_BOUNDARY)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the Content-Type must be multipart, with a boundary of 1 to %d characters",
                       MULTIPART_MAX_BOUNDARY);
    snprintf(m->delimiter, sizeof m->delimiter, "\r\n--%.*s", (int)boundary.size, boundary.data);
    buf_add_char(&m->pending, '\n'); /* so that a boundary at the very start is like any other */
    return true;
}

void multipart_fini(struct multipart *m)
{
    buf_fini(&m->pending);
}

enum sequel { SEQUEL_UNKNOWN, SEQUEL_DATA, SEQUEL_PART, SEQUEL_END };

/* What a delimiter turns out to be, by what follows it. That of a part is taken from `*after`. */
static enum sequel take_sequel(struct slice *after)
{
    if (slice_starts_with(*after, SLICE("--")))
        return SEQUEL_END;
    if (slice_equal(*after, SLICE("-")))
        return SEQUEL_UNKNOWN;
    for (size_t i = 0; i < MAX_PADDING; i++)
        if (!slice_take_prefix(after, SLICE(" ")) && !slice_take_prefix(after, SLICE("\t")))
            break;
    slice_take_prefix(after, SLICE("\r"));
    return after->size == 0                        ? SEQUEL_UNKNOWN
           : slice_take_prefix(after, SLICE("\n")) ? SEQUEL_PART
                                                   : SEQUEL_DATA;
}

static bool take_data(struct multipart *m, struct slice *rest, size_t size, struct err *err)
{
    size_t skipped = MIN(m->not_data, size);
    struct slice data = {rest->data + skipped, size - skipped};
    m->not_data -= skipped;
    *rest = slice_from(*rest, size);
    return m->state != MULTIPART_DATA || data.size == 0 ||
           m->events->add_data(m->context, data, err);
}

/* Each step takes what it can from `*rest`. One that takes nothing waits for more. */
static bool step_to_delimiter(struct multipart *m, struct slice *rest, struct err *err)
{
    struct slice delimiter = slice_of(m->delimiter + !m->has_crlf);
    const char *found = memmem(rest->data, rest->size, delimiter.data, delimiter.size);
    if (!found)
        return take_data(m, rest, rest->size - MIN(rest->size, delimiter.size - 1), err);
    if (!take_data(m, rest, (size_t)(found - rest->data), err))
        return false;

    struct slice after = slice_from(*rest, delimiter.size);
    enum sequel sequel = take_sequel(&after);
    if (sequel == SEQUEL_DATA)
        return take_data(m, rest, 1, err);
    if (sequel == SEQUEL_UNKNOWN)
        return true;
    if (m->state == MULTIPART_PREAMBLE)
        m->has_crlf = slice_ends_with(slice_between(found, after.data), SLICE("\r\n"));
    m->state = sequel == SEQUEL_END ? MULTIPART_CLOSED : MULTIPART_HEADERS;
    *rest = after;
    return true;
}

/* The blank line is left, since in a part without data it is the start of the next delimiter. */
static bool step_over_headers(struct multipart *m, struct slice *rest, struct err *err)
{
    struct slice window = {rest->data, MIN(rest->size, MULTIPART_MAX_HEADER_BYTES)}, headers;
    if (!mime_take_headers(&window, &headers))
        return rest->size < MULTIPART_MAX_HEADER_BYTES ||
               err_set(err, ERR_INVALID_ARGUMENT, "a part's headers are longer than 16 KiB");
    *rest = slice_from(*rest, headers.size);
    m->not_data = (size_t)(window.data - rest->data);
    m->state = MULTIPART_DATA;
    return m->events->begin_part(m->context, headers, err);
}

static bool read_pending(struct multipart *m, struct err *err)
{
    struct slice rest = buf_slice(&m->pending);
    for (bool has_moved = true; has_moved && m->state != MULTIPART_CLOSED;) {
        size_t size = rest.size;
        bool in_headers = m->state == MULTIPART_HEADERS;
        if (!(in_headers ? step_over_headers : step_to_delimiter)(m, &rest, err))
            return false;
        has_moved = rest.size < size || (in_headers && m->state != MULTIPART_HEADERS);
    }
    buf_drop_front(&m->pending, m->pending.size - rest.size);
    return true;
}

bool multipart_add(struct multipart *m, struct slice piece, struct err *err)
{
    while (piece.size && m->state != MULTIPART_CLOSED) {
        size_t size = MIN(piece.size, STEP_BYTES);
        buf_add(&m->pending, (struct slice){piece.data, size});
        piece = slice_from(piece, size);
        if (!buf_check(&m->pending, "the multipart body", err) || !read_pending(m, err))
            return false;
    }
    return true;
}

bool multipart_end(const struct multipart *m, struct err *err)
{
    return m->state == MULTIPART_CLOSED ||
           err_set(err, ERR_INVALID_ARGUMENT, "the multipart body %s",
                   m->state == MULTIPART_PREAMBLE ? "does not hold the boundary that was named"
                                                  : "ends before its closing boundary");
}
