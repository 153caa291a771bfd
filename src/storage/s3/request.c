#include "storage/s3/request.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/encoding.h"
#include "base/timestamp.h"
#include "storage/places.h"
#include "storage/s3/sigv4.h"
#include "storage/variables.h"

#define MOST_CORRECTIONS 3
#define TOLERATED_SKEW_US (240 * SECOND_US) /* S3 allows 15 minutes, and others 5 */
#define SLOW_FACTOR 15

/* What one try was made with. */
struct attempt {
    struct aws_address address;
    struct aws_credentials credentials;
    int64_t time_us;
    bool has_renewed;
};

void s3_add_parameter(struct buf *query, const char *name, const char *value)
{
    buf_printf(query, "%s%s=", query->size ? "&" : "", name);
    url_encode(query, slice_of(value), "");
}

struct version s3_version_of(struct slice etag)
{
    struct version version = NO_VERSION;
    slice_take_prefix(&etag, SLICE("W/"));
    slice_take_prefix(&etag, SLICE("\""));
    slice_take_suffix(&etag, SLICE("\""));
    if (etag.size < sizeof version.text && is_header_word(etag) && !slice_equal(etag, SLICE("*")))
        memcpy(version.text, etag.data, etag.size);
    return version;
}

bool s3_read_version(struct slice etag, struct version *version, struct err *err)
{
    *version = s3_version_of(etag);
    return *version->text ||
           err_set(err, ERR_UNKNOWN, "the server gave no usable ETag; is that the right endpoint?");
}

int64_t s3_read_date(struct slice header)
{
    struct tm parts = {0};
    struct path text = path_format("%.*s", (int)header.size, header.data);
    return strptime(text.text, "%a, %d %b %Y %H:%M:%S", &parts) ? timegm(&parts) * SECOND_US : 0;
}

static void add_line(struct arena *arena, struct http_request *http, const char *name,
                     const char *value)
{
    size_t size = strlen(name) + strlen(value) + sizeof ": ";
    char *line = arena_alloc(arena, size);
    snprintf(line, size, "%s: %s", name, value);
    http_request_add_header(http, line);
}

/* TLS guards a body, and so does its Content-MD5, so hashing it again would only cost time. */
static void sign(struct arena *arena, const struct attempt *a, const char *path, const char *query,
                 struct http_request *http)
{
    char stamp[20];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){a->time_us / SECOND_US}, &parts));
    struct sigv4_hash hash = {SIGV4_UNSIGNED_PAYLOAD};
    if (http->body.size <= MIB || strcmp(a->address.scheme, "https://") != 0)
        hash = sigv4_hash(http->body.size ? http->body : SLICE(""));

    add_line(arena, http, "Host", a->address.host);
    add_line(arena, http, "x-amz-date", stamp);
    add_line(arena, http, "x-amz-content-sha256", hash.text);
    if (*a->credentials.token)
        add_line(arena, http, "x-amz-security-token", a->credentials.token);
    struct buf signature = URL_BUF;
    sigv4_sign(&(struct sigv4_request){http->method, path, query, http->headers, hash.text, stamp,
                                       a->address.region, a->credentials.key_id,
                                       a->credentials.secret},
               &signature);
    add_line(arena, http, "Authorization", buf_string(&signature));
    buf_fini(&signature);
}

static bool try_once(const struct store *s, const struct s3_request *request, struct attempt *a,
                     struct http_answer *answer, struct err *err)
{
    struct aws *aws = services_aws(s->services);
    *answer = (struct http_answer){0};
    if (!aws_get_credentials(aws, s, &a->credentials, err))
        return false;
    aws_find_address(aws, request->target.bucket, &a->address);
    a->time_us = aws_time_us(aws);

    struct buf path = URL_BUF, url = URL_BUF;
    const char *query = either(request->query, "");
    buf_printf(&path, "%s%s", a->address.root,
               *request->target.name || !*a->address.root ? "/" : "");
    url_encode(&path, slice_of(request->target.name), "/");
    buf_printf(&url, "%s%s%s%s%s", a->address.scheme, a->address.host, buf_string(&path),
               *query ? "?" : "", query);

    struct arena lines = {0};
    struct http_request http = request->http;
    http.url = buf_string(&url);
    if (request->is_slow)
        http.silence_seconds = SLOW_FACTOR * services_silence_seconds(s->services);
    if (*a->credentials.key_id)
        sign(&lines, a, buf_string(&path), query, &http);
    bool ok = buf_check(&url, "the URL", err) && driver_try(s, http, answer, err);
    arena_fini(&lines);
    buf_fini(&path);
    buf_fini(&url);
    return ok;
}

/* A redirect's Location is never followed: only a region's name is taken from it. */
static bool learn_from(struct aws *aws, struct slice bucket, struct attempt *a,
                       const struct http_answer *answer)
{
    if (answer->status < 300 || answer->status > 403)
        return false;
    struct slice region = http_answer_header(answer, "x-amz-bucket-region");
    if (!region.size)
        region = xml_child(s3_failure_of(answer), "Region");
    if (!slice_equal(region, slice_of(a->address.region)) && aws_learn_region(aws, bucket, region))
        return true;

    int64_t time_us = s3_read_date(http_answer_header(answer, "Date"));
    if (time_us && llabs(time_us - a->time_us) > TOLERATED_SKEW_US) {
        aws_learn_time(aws, time_us);
        return true;
    }
    if (a->has_renewed ||
        !(s3_failure_is(answer, "ExpiredToken") || s3_failure_is(answer, "TokenRefreshRequired")))
        return false;
    aws_forget_credentials(aws, &a->credentials);
    return a->has_renewed = true;
}

/* S3 says 200 as soon as it starts on a slow request, and how that went only in the body. */
static bool read_document(const char *root, struct s3_answer *answer, struct err *err)
{
    struct slice rest = answer->http.body;
    struct xml_element element;
    bool is_whole = xml_next(&rest, &element);
    answer->document = element.content;
    if (slice_equal(element.name, slice_of(root)) && is_whole)
        return true;
    answer->http.may_pass =
        !is_whole && (!element.name.size || slice_equal(element.name, slice_of(root)));
    return answer->http.may_pass
               ? err_set(err, ERR_UNAVAILABLE, "the server's answer was cut short")
               : err_set(err, ERR_UNKNOWN, "the answer is not S3's; is that the right endpoint?");
}

bool s3_try(const struct store *s, const struct s3_request *request, struct s3_answer *answer,
            struct err *err)
{
    struct attempt attempt = {0};
    struct aws *aws = services_aws(s->services);
    bool ok = try_once(s, request, &attempt, &answer->http, err);
    for (int i = 0; !ok && i < MOST_CORRECTIONS &&
                    learn_from(aws, request->target.bucket, &attempt, &answer->http);
         i++)
        ok = try_once(s, request, &attempt, &answer->http, err);
    if (ok && (!request->root || read_document(request->root, answer, err)))
        return true;
    s3_failure_explain(&answer->http, err);
    if (s3_failure_is(&answer->http, "NoSuchBucket"))
        err_format(err, ERR_NOT_FOUND, "there is no bucket " S3_SCHEME "%.*s",
                   (int)request->target.bucket.size, request->target.bucket.data);
    return false;
}

bool s3_send(const struct store *s, const struct s3_request *request, struct s3_answer *answer,
             struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    answer->was_repeated = false;
    while (!s3_try(s, request, answer, err)) {
        bool goes_on = driver_may_retry(s, &answer->http, &backoff, err);
        answer->was_repeated |= goes_on || answer->http.was_resent;
        if (!goes_on)
            return false;
    }
    return true;
}

/* The answer to a HEAD has no body to say why it was refused, so a GET of one byte is asked. */
bool s3_head(const struct store *s, const struct uri *target, unsigned flags,
             struct s3_answer *answer, struct err *err)
{
    const char *mode = flags & LIST_CHECKSUMS ? "x-amz-checksum-mode: ENABLED" : NULL;
    struct s3_request head = {*target, .http = {"HEAD", .headers = {mode}}};
    struct s3_request probe = {*target, .http = {"GET", .headers = {"Range: bytes=0-0"}}};
    if (s3_send(s, &head, answer, err))
        return true;
    if (answer->http.status == 400 || answer->http.status == 403) {
        head.http.headers[0] = NULL; /* checksums may need the right to decrypt */
        if ((s3_send(s, &probe, answer, err) || answer->http.status == 416) &&
            s3_send(s, &head, answer, err))
            return true;
    }
    if (answer->http.status == 404)
        err_format(err, ERR_NOT_FOUND, "there is no object " S3_SCHEME "%s", target->bucket.data);
    return false;
}

/* For a store that has no conditions. Another writer can slip in between this and the write. */
static bool compare_first(const struct store *s, const struct uri *target, struct version version,
                          struct s3_answer *answer, struct err *err)
{
    bool exists = s3_head(s, target, 0, answer, err);
    struct version now =
        s3_version_of(exists ? http_answer_header(&answer->http, "ETag") : SLICE(""));
    return (exists || err->code == ERR_NOT_FOUND) &&
           (version_equal(now, version) || DRIVER_LOST_RACE(err));
}

bool s3_send_if(const struct store *s, struct s3_request request, struct version version,
                struct s3_answer *answer, struct err *err)
{
    if (version_equal(version, ANY_VERSION))
        return s3_send(s, &request, answer, err);
    struct s3_request guarded = request;
    struct path match = path_format("If-Match: \"%s\"", version.text);
    http_request_add_header(&guarded.http, *version.text ? match.text : "If-None-Match: *");
    if (s3_send(s, &guarded, answer, err))
        return true;
    if (answer->http.status == 501)
        return compare_first(s, &request.target, version, answer, err) &&
               s3_send(s, &request, answer, err);
    if (answer->http.status == 412 || s3_failure_is(&answer->http, "PreconditionFailed") ||
        s3_failure_is(&answer->http, "NoSuchKey") ||
        (answer->was_repeated && s3_failure_is(&answer->http, "NoSuchUpload"))) /* after a 409 */
        return DRIVER_LOST_RACE(err);
    return false;
}
