/* After a cut, a download asks for the rest of the same generation. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "storage/store_wire.h"

struct download {
    struct item object;
    struct channel to;
    uint64_t at, end; /* in the object: the next byte to write, and the first that is not wanted */
    uint32_t crc32c;

    bool has_begun;    /* this try's answer */
    uint64_t arriving; /* the offset of its next byte */
};

static void learn_checksum(struct download *d, const struct http_answer *answer)
{
    for (struct slice rest = http_answer_header(answer, "X-Goog-Hash");
         rest.size && !d->object.has_crc32c;) {
        struct slice hash = slice_trim(slice_take_until(&rest, ','));
        d->object.has_crc32c =
            slice_take_prefix(&hash, SLICE("crc32c=")) && wire_read_crc32c(hash, &d->object.crc32c);
    }
}

/* A server, or a proxy, may ignore the range and send everything. */
static bool begin_answer(struct download *d, const struct http_answer *answer, struct err *err)
{
    struct slice range = http_answer_header(answer, "Content-Range");
    d->has_begun = true;
    d->arriving = 0;
    learn_checksum(d, answer);
    return answer->status != 206 ||
           (slice_take_prefix(&range, SLICE("bytes ")) &&
            wire_read_count(slice_take_until(&range, '-'), &d->arriving) && d->arriving <= d->at) ||
           err_set(err, ERR_UNKNOWN, "the server sent another part than was asked for");
}

static bool receive(void *context, const struct http_answer *answer, struct slice bytes,
                    struct err *err)
{
    struct download *d = context;
    if (!d->has_begun && !begin_answer(d, answer, err))
        return false;
    uint64_t behind = d->arriving < d->at ? d->at - d->arriving : 0;
    d->arriving += bytes.size;
    if (d->arriving > d->object.size)
        return err_set(err, ERR_DATA_LOSS, "the server sent more bytes than the object has");
    bytes = slice_from(bytes, MIN(behind, bytes.size));
    bytes.size = MIN(bytes.size, d->end - d->at);
    d->at += bytes.size;
    d->crc32c = crc32c_add(d->crc32c, bytes);
    return file_write_all(d->to.fd, bytes, d->to.name, err);
}

static bool try_rest(const struct store *s, struct download *d, const char *url,
                     struct http_answer *answer, struct err *err)
{
    char range[64];
    snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, d->at, d->end - 1);
    bool is_part = d->at > 0 || d->end < d->object.size;
    /* Accepting gzip gets the bytes as they are stored, which is what the checksum covers. */
    struct http_request request = {"GET",
                                   url,
                                   {"Accept-Encoding: gzip", is_part ? range : NULL},
                                   .receive = receive,
                                   .context = d};
    d->has_begun = false;
    if (!wire_try(s, request, answer, err))
        return answer->may_pass && d->at == d->end;
    answer->may_pass = true;
    return d->at == d->end || err_set(err, ERR_UNAVAILABLE, "the server sent too few bytes");
}

static bool fetch(const struct store *s, struct download *d, const char *url, struct err *err)
{
    struct backoff backoff = BACKOFF(s->patience_seconds);
    struct http_answer answer;
    for (uint64_t before = d->at; d->at < d->end && !try_rest(s, d, url, &answer, err);
         before = d->at) {
        if (answer.status == 404)
            return err_set(err, ERR_ABORTED, "it was replaced or removed while it was being read");
        if (d->at > before)
            backoff_reset(&backoff);
        if (!wire_may_retry(s, &answer, &backoff, err))
            return false;
    }
    return true;
}

bool store_download(const struct store *s, const struct item *object, uint64_t offset,
                    uint64_t size, struct channel to, struct err *err)
{
    struct download d = {*object, to, offset, offset + size};
    struct buf url = URL_BUF;
    buf_printf(&url, "%s/download/storage/v1", s->url);
    bool ok = wire_add_object(&url, object->name, err);
    buf_printf(&url, "?alt=media");
    wire_add_parameter(&url, "generation", object->version.text);
    ok = ok && fetch(s, &d, buf_string(&url), err);
    if (ok && size == object->size && d.object.has_crc32c && d.crc32c != d.object.crc32c)
        ok = err_set(err, ERR_DATA_LOSS, "what arrived has the checksum %s, not the object's %s",
                     crc32c_format(d.crc32c).text, crc32c_format(d.object.crc32c).text);
    buf_fini(&url);
    return ok || err_wrap(err, "cannot download %s", object->name);
}
