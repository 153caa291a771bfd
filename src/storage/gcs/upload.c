/* One chunk is held at a time, until the server has acknowledged all of it, so a pipe resumes as
 * well as a file does. What fits in the first goes in a single request. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "base/entropy.h"
#include "storage/feed.h"
#include "storage/gcs/wire.h"
#include "storage/http_failure.h"

#define STATUS_INCOMPLETE 308
#define STATUS_CONDITION_FAILED 412

struct sending {
    const struct store *store;
    const char *uri;
    struct version replaced;

    struct feed feed;
    struct buf chunk;
    uint64_t start; /* the chunk's offset */

    struct buf url; /* of the request, or of the session */
    struct http_answer answer;
    bool was_repeated;
};

static uint64_t chunk_end(const struct sending *u)
{
    return u->start + u->chunk.size;
}

static bool read_chunk(struct sending *u, struct err *err)
{
    u->start = chunk_end(u);
    return feed_read(&u->feed, &u->chunk, u->store->chunk_bytes, err);
}

static bool set_url(struct sending *u, const char *upload_type, struct err *err)
{
    struct uri parts;
    if (!uri_parse(u->uri, &parts, err))
        return false;
    buf_printf(&u->url, "%s/upload/storage/v1/b/%.*s/o?uploadType=%s", u->store->url,
               (int)parts.bucket.size, parts.bucket.data, upload_type);
    wire_add_parameter(&u->url, "name", parts.name);
    if (!version_equal(u->replaced, ANY_VERSION))
        wire_add_parameter(&u->url, "ifGenerationMatch",
                           *u->replaced.text ? u->replaced.text : "0");
    return buf_check(&u->url, "the URL", err);
}

/* `context` is the slices that make up the body. */
static bool supply_pieces(void *context, uint64_t offset, char *room, size_t size, struct err *err)
{
    for (const struct slice *piece = context; size; piece++) {
        size_t skipped = MIN(offset, piece->size), taken = MIN(piece->size - skipped, size);
        room = mempcpy(room, piece->data + skipped, taken);
        offset -= skipped;
        size -= taken;
    }
    return true;
}

static bool send_at_once(struct sending *u, struct err *err)
{
    struct entropy_text boundary = entropy_text();
    char type[128], head[320], tail[64];
    snprintf(type, sizeof type, "Content-Type: multipart/related; boundary=%s", boundary.text);
    snprintf(head, sizeof head,
             "--%s\r\nContent-Type: application/json\r\n\r\n{\"crc32c\":\"%s\"}\r\n--%s\r\n%s\r\n",
             boundary.text, crc32c_format(u->feed.crc32c).text, boundary.text,
             u->store->services ? "Content-Type: application/octet-stream\r\n" : "");
    snprintf(tail, sizeof tail, "\r\n--%s--\r\n", boundary.text);
    struct slice pieces[] = {slice_of(head), buf_slice(&u->chunk), slice_of(tail)};
    if (!set_url(u, "multipart", err))
        return false;
    struct http_request request = {
        "POST",
        buf_string(&u->url),
        {type},
        .supplied_bytes = pieces[0].size + pieces[1].size + pieces[2].size,
        .supply = supply_pieces,
        .context = pieces,
    };
    return wire_send(u->store, request, &u->answer, &u->was_repeated, err);
}

/* Only the path of the session's URL is taken, so the token and the data stay with our server. */
static bool open_session(struct sending *u, struct err *err)
{
    if (!set_url(u, "resumable", err))
        return false;
    struct http_request request = {
        "POST", buf_string(&u->url), {"Content-Type: application/json"}, .body = SLICE("{}")};
    if (!wire_send(u->store, request, &u->answer, NULL, err))
        return false;
    struct slice location = http_answer_header(&u->answer, "Location");
    for (int i = 0; i < 3; i++) /* scheme://host/ */
        slice_take_until(&location, '/');
    buf_clear(&u->url);
    buf_printf(&u->url, "%s/%.*s", http_origin(u->store->url).text, (int)location.size,
               location.data);
    return (location.size && !u->url.failed) ||
           err_set(err, ERR_UNKNOWN, "the server did not say where to send the data");
}

/* It frees the server's disk early; a session that is left alone expires. */
static void cancel_session(struct sending *u)
{
    struct http_answer answer;
    struct err ignored;
    struct http_request request = {"DELETE", buf_string(&u->url), .silence_seconds = 2};
    (void)!http_client_send(u->store->client, &request, &answer, &ignored);
}

/* Sends the chunk from `offset`. The request that can complete the upload carries the checksum. */
static bool try_from(struct sending *u, uint64_t offset, struct err *err)
{
    char bytes[48] = "*", total[24] = "*", range[128], hash[64];
    if (offset < chunk_end(u))
        snprintf(bytes, sizeof bytes, "%" PRIu64 "-%" PRIu64, offset, chunk_end(u) - 1);
    if (u->feed.has_ended)
        snprintf(total, sizeof total, "%" PRIu64, chunk_end(u));
    snprintf(range, sizeof range, "Content-Range: bytes %s/%s", bytes, total);
    snprintf(hash, sizeof hash, "X-Goog-Hash: crc32c=%s", crc32c_format(u->feed.crc32c).text);
    struct http_request request = {"PUT",
                                   buf_string(&u->url),
                                   {range, u->feed.has_ended ? hash : NULL},
                                   .body = slice_from(buf_slice(&u->chunk), offset - u->start)};
    return wire_try(u->store, request, &u->answer, err);
}

static bool ask_for_progress(struct sending *u, struct err *err)
{
    struct http_request request = {"PUT", buf_string(&u->url), {"Content-Range: bytes */*"}};
    return wire_try(u->store, request, &u->answer, err);
}

static bool read_progress(const struct sending *u, uint64_t *stored, struct err *err)
{
    struct slice range = http_answer_header(&u->answer, "Range");
    uint64_t last;
    *stored = slice_take_prefix(&range, SLICE("bytes=0-")) && driver_read_count(range, &last)
                  ? last + 1
                  : 0;
    return (*stored >= u->start && *stored <= chunk_end(u)) ||
           err_set(err, ERR_DATA_LOSS,
                   "the server has %" PRIu64 " bytes of it, after acknowledging %" PRIu64, *stored,
                   u->start);
}

/* Until the server has it all, or has made the object. */
static bool send_chunk(struct sending *u, struct err *err)
{
    struct backoff backoff = driver_backoff(u->store);
    uint64_t stored = u->start;
    for (bool is_in_step = true; u->feed.has_ended || stored < chunk_end(u);) {
        uint64_t before = stored;
        bool has_sent = is_in_step;
        is_in_step = has_sent ? try_from(u, stored, err) : ask_for_progress(u, err);
        if (is_in_step && u->answer.status != STATUS_INCOMPLETE)
            return u->feed.has_ended ||
                   err_set(err, ERR_DATA_LOSS, "the server ended the upload early");
        if (is_in_step && !read_progress(u, &stored, err))
            return false;
        if (stored > before) {
            backoff_reset(&backoff);
        } else if (has_sent || !is_in_step) {
            if (is_in_step)
                err_format(err, ERR_UNAVAILABLE, "the server takes no more of it");
            u->answer.may_pass |= is_in_step;
            if (!driver_may_retry(u->store, &u->answer, &backoff, err))
                return false;
        }
    }
    return true;
}

static bool send_in_chunks(struct sending *u, struct err *err)
{
    if (!open_session(u, err))
        return false;
    bool ok = send_chunk(u, err);
    while (ok && !u->feed.has_ended)
        ok = read_chunk(u, err) && send_chunk(u, err);
    if (!ok)
        cancel_session(u);
    return ok;
}

static bool is_what_was_sent(const struct sending *u, const struct item *object)
{
    return object->size == chunk_end(u) && object->has_crc32c && object->crc32c == u->feed.crc32c;
}

static bool read_result(const struct sending *u, struct item *object, struct err *err)
{
    json_t *resource = http_answer_json(&u->answer, u->store->url, err);
    bool ok = resource && wire_read_object(resource, object, err);
    json_decref(resource);
    return ok && (is_what_was_sent(u, object) ||
                  err_set(err, ERR_DATA_LOSS,
                          "what the server stored differs in size or checksum from what was sent"));
}

/* The other writer may be an earlier try of our own, whose answer was lost. */
static bool settle_conflict(const struct sending *u, struct item *object, struct err *err)
{
    return (u->was_repeated && gcs_driver.get(u->store, u->uri, LIST_CHECKSUMS, object, err) &&
            is_what_was_sent(u, object)) ||
           DRIVER_LOST_RACE(err);
}

bool gcs_upload(const struct store *s, struct channel from, const char *uri,
                struct version *version, struct err *err)
{
    struct sending u = {s, uri, *version, .chunk = BUF_WITH_LIMIT(s->chunk_bytes + KIB),
                        .url = URL_BUF};
    struct item object = {uri};
    bool ok = feed_open(&u.feed, s, from, err) && read_chunk(&u, err) &&
              (u.feed.has_ended ? send_at_once(&u, err) : send_in_chunks(&u, err));
    if (ok)
        ok = read_result(&u, &object, err);
    else if (u.answer.status == STATUS_CONDITION_FAILED)
        ok = settle_conflict(&u, &object, err);
    if (ok)
        *version = object.version;
    buf_fini(&u.chunk);
    buf_fini(&u.url);
    return ok;
}

bool gcs_check_upload(const struct store *s, const char *uri, struct err *err)
{
    struct sending u = {s, uri, ANY_VERSION, .url = URL_BUF};
    bool ok = open_session(&u, err);
    if (ok)
        cancel_session(&u);
    buf_fini(&u.url);
    return ok;
}
