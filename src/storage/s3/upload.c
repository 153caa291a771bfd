/* What fits in one chunk goes in one request, and the rest as a multipart upload. Every body has a
 * Content-MD5, which all stores check; many ignore the newer checksums, or refuse them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "base/entropy.h"
#include "base/log.h"
#include "base/mem.h"
#include "storage/feed.h"
#include "storage/lanes.h"
#include "storage/s3/request.h"

#define MAX_PARTS 10000
#define PARTS_PER_DOUBLING 1000 /* of their size, when the whole is not known */
#define UPLOAD_LANES 4
#define ABORT_PATIENCE_SECONDS 10

struct sending {
    const struct store *store;
    const char *uri;
    struct uri target;
    struct version version; /* the one to replace, and then the new one */
    struct entropy_text mark;
    struct feed feed;
    struct buf first; /* chunk */

    struct xml_text id;    /* of the multipart upload */
    struct version *etags; /* of its parts */
    size_t part_count;
};

struct line {
    char text[128];
};

static struct line line_of(const char *name, const char *value)
{
    struct line line = {""};
    if (*value)
        snprintf(line.text, sizeof line.text, "%s: %s", name, value);
    return line;
}

static struct line md5_line(struct slice body)
{
    return line_of("Content-MD5", sum_format(sum_md5(body)).text);
}

static size_t part_bytes(const struct sending *u, size_t part)
{
    const struct channel *from = &u->feed.from;
    size_t least = u->store->chunk_bytes;
    if (!from->original && !S_ISREG(u->feed.first_seen.st_mode))
        return MIN(least << part / PARTS_PER_DOUBLING, 5 * GIB);
    size_t whole = from->original ? from->original->size : (size_t)u->feed.first_seen.st_size;
    return whole < least * MAX_PARTS ? least : ROUND_UP(whole / MAX_PARTS + 1, MIB);
}

/* The request that makes the object. If it seems to fail, an earlier try may yet have worked. */
static bool commit(struct sending *u, struct s3_request request, struct err *err)
{
    struct s3_answer answer;
    if (s3_send_if(u->store, request, u->version, &answer, err)) {
        struct xml_text etag = xml_child_text(request.root ? answer.document : SLICE(""), "ETag");
        return s3_read_version(request.root ? slice_of(etag.text)
                                            : http_answer_header(&answer.http, "ETag"),
                               &u->version, err);
    }
    struct err ignored;
    return answer.was_repeated && !answer.http.may_pass &&
           s3_head(u->store, &u->target, 0, &answer, &ignored) &&
           slice_equal(http_answer_header(&answer.http, S3_MARK_HEADER), slice_of(u->mark.text)) &&
           s3_read_version(http_answer_header(&answer.http, "ETag"), &u->version, err);
}

static bool send_at_once(struct sending *u, struct err *err)
{
    struct slice body = buf_slice(&u->first);
    struct line mark = line_of(S3_MARK_HEADER, u->mark.text), md5 = md5_line(body);
    struct line crc = line_of(S3_CRC32C_HEADER, crc32c_format(u->feed.crc32c).text);
    struct s3_request request = {u->target,
                                 .http = {"PUT", .headers = {mark.text, crc.text}, .body = body}};
    http_request_add_header(&request.http, md5.text);
    return commit(u, request, err);
}

static bool begin_parts(struct sending *u, const char *crc32c, struct err *err)
{
    struct line mark = line_of(S3_MARK_HEADER, u->mark.text),
                crc = line_of(S3_CRC32C_HEADER, crc32c);
    struct s3_request request = {u->target, "uploads=", {"POST"}, "InitiateMultipartUploadResult"};
    http_request_add_header(&request.http, mark.text);
    http_request_add_header(&request.http, crc.text);
    struct s3_answer answer;
    struct store s = *u->store;
    s.outlasts_signal = true; /* or we would not learn which upload to abort */
    if (!driver_check_wanted(u->store, err) || !s3_send(&s, &request, &answer, err))
        return false;
    u->id = xml_child_text(answer.document, "UploadId");
    return *u->id.text || err_set(err, ERR_UNKNOWN, "the server gave the upload no id");
}

static struct buf query_of(const struct sending *u)
{
    struct buf query = URL_BUF;
    s3_add_parameter(&query, "uploadId", u->id.text);
    return query;
}

/* Parts that are left behind are kept, and charged for, so not even a signal skips this. */
static bool abort_parts(const struct sending *u, struct err *err)
{
    struct store s = *u->store;
    s.outlasts_signal = true;
    s.is_abandoned = NULL;
    s.patience_seconds = MIN(s.patience_seconds, ABORT_PATIENCE_SECONDS);
    struct buf query = query_of(u);
    struct s3_request request = {
        u->target, buf_string(&query), {"DELETE", .silence_seconds = ABORT_PATIENCE_SECONDS}};
    struct s3_answer answer;
    bool ok = s3_send(&s, &request, &answer, err) || answer.http.status == 404;
    buf_fini(&query);
    return ok;
}

static bool send_part(struct sending *u, const struct lane *lane, struct err *err)
{
    struct slice body = buf_slice(&lane->bytes);
    struct line md5 = md5_line(body);
    struct buf query = query_of(u);
    buf_printf(&query, "&partNumber=%" PRIu64, lane->part + 1);
    struct s3_request request = {u->target, buf_string(&query), {"PUT", .body = body}};
    http_request_add_header(&request.http, md5.text);
    struct s3_answer answer;
    bool ok = s3_send(lane->store, &request, &answer, err) &&
              s3_read_version(http_answer_header(&answer.http, "ETag"), &u->etags[lane->part], err);
    buf_fini(&query);
    return ok;
}

/* In the lane's turn. */
static bool read_part(struct sending *u, struct lane *lane, struct err *err)
{
    if (lane->part == 0) {
        lane->bytes = u->first;
        u->first = BUF_WITH_LIMIT(0);
    } else {
        u->feed.store = lane->store; /* whose flag says when another lane has failed */
        if (!feed_read(&u->feed, &lane->bytes, part_bytes(u, lane->part), err))
            return false;
    }
    u->part_count += lane->bytes.size > 0;
    return u->part_count <= MAX_PARTS ||
           err_set(err, ERR_OUT_OF_RANGE, "it needs more than S3's 10,000 parts");
}

static bool move_part(void *context, struct lane *lane, struct err *err)
{
    struct sending *u = context;
    if (!lane_await_turn(lane, err) || !read_part(u, lane, err))
        return false;
    lane_pass_turn(lane, u->feed.has_ended);
    return lane->bytes.size == 0 || send_part(u, lane, err);
}

static bool complete_parts(struct sending *u, struct err *err)
{
    struct buf query = query_of(u), list = BUF_WITH_LIMIT(4 * MIB);
    buf_printf(&list,
               "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < u->part_count; i++)
        buf_printf(&list, "<Part><ETag>\"%s\"</ETag><PartNumber>%zu</PartNumber></Part>",
                   u->etags[i].text, i + 1);
    buf_printf(&list, "</CompleteMultipartUpload>");
    struct s3_request request = {
        u->target,
        buf_string(&query),
        {"POST", .headers = {"Content-Type: application/xml"}, .body = buf_slice(&list)},
        "CompleteMultipartUploadResult",
        .is_slow = true,
    };
    bool ok = buf_check(&list, "the list of parts", err) && commit(u, request, err);
    buf_fini(&query);
    buf_fini(&list);
    return ok;
}

static bool send_in_parts(struct sending *u, struct err *err)
{
    uint32_t foreseen;
    bool is_foreseen = feed_foresee(&u->feed, &foreseen);
    if (!begin_parts(u, is_foreseen ? crc32c_format(foreseen).text : "", err))
        return false;
    u->etags = NEW_ARRAY(struct version, MAX_PARTS);
    struct lane_work work = {u->uri, UPLOAD_LANES, UINT64_MAX, move_part, u};
    bool ok =
        lanes_run(u->store, &work, err) &&
        (!is_foreseen || foreseen == u->feed.crc32c ||
         err_set(err, ERR_DATA_LOSS, "%s changed while it was being read", u->feed.from.name)) &&
        complete_parts(u, err);
    free(u->etags);
    struct err trouble;
    if (!ok && !abort_parts(u, &trouble))
        log_warning("the parts of an unfinished upload to %s are left in the bucket: %s", u->uri,
                    trouble.message);
    return ok;
}

bool s3_upload(const struct store *s, struct channel from, const char *uri, struct version *version,
               struct err *err)
{
    struct sending u = {s, uri, .version = *version, .mark = entropy_text(),
                        .first = BUF_WITH_LIMIT(5 * GIB + KIB)};
    bool ok = driver_parse_object(uri, &u.target, err) && feed_open(&u.feed, s, from, err) &&
              feed_read(&u.feed, &u.first, part_bytes(&u, 0), err) &&
              (u.feed.has_ended ? send_at_once(&u, err) : send_in_parts(&u, err));
    if (ok)
        *version = u.version;
    buf_fini(&u.first);
    return ok;
}

/* An upload without parts takes no room, so it does not matter if we may not abort it. */
bool s3_check_upload(const struct store *s, const char *uri, struct err *err)
{
    struct sending u = {s, uri};
    struct err ignored;
    if (!driver_parse_object(uri, &u.target, err) || !begin_parts(&u, "", err))
        return false;
    abort_parts(&u, &ignored);
    return true;
}
