#include "storage/ranges.h"

#include <inttypes.h>
#include <stdio.h>

#include "storage/lanes.h"

struct download {
    const struct range_source *source;
    uint64_t start, end, range_bytes; /* in the object */
    struct channel to;
    struct verifier verifier;
};

struct range {
    struct download *download;
    const struct store *store;
    uint64_t at, end; /* the next byte to keep, and the first that is not wanted */
    struct buf *held; /* where bytes wait for their turn; NULL if they need not */

    bool has_begun;    /* this try's answer */
    uint64_t arriving; /* the offset of its next byte */
};

static bool write_out(struct download *d, struct slice bytes, struct err *err)
{
    verifier_add(&d->verifier, bytes);
    return driver_deliver(d->to, bytes, err);
}

/* Before any byte has been written. */
static void learn_checksum(struct range *r, const struct http_answer *answer)
{
    struct download *d = r->download;
    const struct range_source *source = d->source;
    if (d->end < source->object->size || d->verifier.claim.kind)
        return;
    verifier_fini(&d->verifier);
    verifier_init(&d->verifier,
                  source->claim.kind ? source->claim : source->read_claim(r->store, answer));
}

/* A server, or a proxy, may ignore the range and send everything. */
static bool begin_answer(struct range *r, const struct http_answer *answer, struct err *err)
{
    const struct range_source *source = r->download->source;
    if (source->is_of_version && !source->is_of_version(answer, source->object))
        return DRIVER_LOST_VERSION(err);
    if (r->at == 0)
        learn_checksum(r, answer);
    struct slice range = http_answer_header(answer, "Content-Range");
    r->has_begun = true;
    r->arriving = 0;
    return answer->status != 206 ||
           (slice_take_prefix(&range, SLICE("bytes ")) &&
            driver_read_count(slice_take_until(&range, '-'), &r->arriving) &&
            r->arriving <= r->at) ||
           err_set(err, ERR_UNKNOWN, "the server sent another part than was asked for");
}

static bool receive(void *context, const struct http_answer *answer, struct slice bytes,
                    struct err *err)
{
    struct range *r = context;
    if (!r->has_begun && !begin_answer(r, answer, err))
        return false;
    uint64_t behind = r->arriving < r->at ? r->at - r->arriving : 0;
    r->arriving += bytes.size;
    if (r->arriving > r->download->source->object->size)
        return err_set(err, ERR_DATA_LOSS, "the server sent more bytes than the object has");
    bytes = slice_from(bytes, MIN(behind, bytes.size));
    bytes.size = MIN(bytes.size, r->end - r->at);
    r->at += bytes.size;
    if (!r->held)
        return write_out(r->download, bytes, err);
    buf_add(r->held, bytes);
    return buf_check(r->held, "a range", err);
}

static bool try_rest(struct range *r, struct http_answer *answer, struct err *err)
{
    const struct range_source *source = r->download->source;
    char range[64];
    snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, r->at, r->end - 1);
    bool is_part = r->at > 0 || r->end < source->object->size;
    struct http_request request = {"GET", .headers = {is_part ? range : NULL}, .receive = receive,
                                   .context = r};
    r->has_begun = false;
    *answer = (struct http_answer){0};
    if (!source->try_get(r->store, source->object, request, answer, err))
        return answer->may_pass && r->at == r->end;
    answer->may_pass = true;
    return r->at == r->end || err_set(err, ERR_UNAVAILABLE, "the server sent too few bytes");
}

static bool fetch(struct range *r, struct err *err)
{
    struct backoff backoff = driver_backoff(r->store);
    struct http_answer answer;
    for (uint64_t before = r->at; r->at < r->end && !try_rest(r, &answer, err); before = r->at) {
        if (answer.status == 404 || answer.status == 412 || answer.status == 416)
            return DRIVER_LOST_VERSION(err);
        if (r->at > before)
            backoff_reset(&backoff);
        if (!driver_may_retry(r->store, &answer, &backoff, err))
            return false;
    }
    return true;
}

static bool move_range(void *context, struct lane *lane, struct err *err)
{
    struct download *d = context;
    uint64_t start = d->start + lane->part * d->range_bytes;
    struct range range = {d, lane->store, start, MIN(start + d->range_bytes, d->end), &lane->bytes};
    buf_clear(&lane->bytes);
    if (!fetch(&range, err) || !lane_await_turn(lane, err) ||
        !write_out(d, buf_slice(&lane->bytes), err))
        return false;
    lane_pass_turn(lane, false);
    return true;
}

bool ranges_download(const struct store *s, const struct range_source *source, uint64_t offset,
                     uint64_t size, struct channel to, struct err *err)
{
    struct download d = {source, offset, offset + size, s->chunk_bytes / 2, to};
    struct lane_work work = {source->object->name, LANES_MAX, DIV_CEIL(size, d.range_bytes),
                             move_range, &d};
    bool ok = (s->services && !to.take && work.parts > 1
                   ? lanes_run(s, &work, err)
                   : fetch(&(struct range){&d, s, d.start, d.end}, err)) &&
              verifier_check(&d.verifier, err);
    verifier_fini(&d.verifier);
    return ok;
}
