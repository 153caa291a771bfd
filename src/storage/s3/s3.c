/* S3's API, but for uploads. An object's version is its ETag. */
#include "base/encoding.h"
#include "base/timestamp.h"
#include "storage/places.h"
#include "storage/ranges.h"
#include "storage/s3/request.h"

#define MOST_COPIED_BYTES (5 * GIB)

static bool read_buckets(struct slice page, struct inventory *out, struct err *err)
{
    struct xml_element bucket;
    for (struct slice rest = xml_child(page, "Buckets"); xml_next(&rest, &bucket);) {
        struct path uri = path_format(S3_SCHEME "%s/", xml_child_text(bucket.content, "Name").text);
        struct item item = {uri.text, ITEM_FOLDER};
        timestamp_parse(xml_child(bucket.content, "CreationDate"), &item.update_time_us);
        if (!inventory_add(out, item, err))
            return false;
    }
    return true;
}

/* XML cannot hold every key, so they are asked for escaped, as in a form. Not every server does it.
 */
static bool read_name(const struct uri *prefix, struct xml_text name, bool is_escaped,
                      struct path *uri, struct err *err)
{
    for (char *plus = name.text; is_escaped && (plus = strchr(plus, '+'));)
        *plus = ' ';
    struct arena arena = {0};
    const char *plain = is_escaped ? url_decode(&arena, slice_of(name.text)) : name.text;
    bool ok = driver_name_listed(prefix, slice_of(plain ? plain : ""), uri, err);
    arena_fini(&arena);
    return ok;
}

static bool read_object(struct slice entry, struct item *object, struct err *err)
{
    timestamp_parse(xml_child(entry, "LastModified"), &object->update_time_us);
    object->version = s3_version_of(slice_of(xml_child_text(entry, "ETag").text));
    return (driver_read_count(xml_child(entry, "Size"), &object->size) &&
            (*object->version.text || object->size == 0)) ||
           err_set(err, ERR_UNKNOWN, "the server described %s without a size or an ETag",
                   object->name);
}

static bool read_objects(struct slice page, const struct uri *prefix, struct inventory *out,
                         struct err *err)
{
    bool is_escaped = slice_equal(xml_child(page, "EncodingType"), SLICE("url")), ok = true;
    for (struct xml_element entry; ok && xml_next(&page, &entry);) {
        struct path uri;
        struct item item = {uri.text, ITEM_FILE};
        if (slice_equal(entry.name, SLICE("Contents")))
            ok = read_name(prefix, xml_child_text(entry.content, "Key"), is_escaped, &uri, err) &&
                 read_object(entry.content, &item, err) && inventory_add(out, item, err);
        else if (slice_equal(entry.name, SLICE("CommonPrefixes")))
            ok =
                read_name(prefix, xml_child_text(entry.content, "Prefix"), is_escaped, &uri, err) &&
                inventory_add(out, (struct item){uri.text, ITEM_FOLDER}, err);
    }
    return ok;
}

static void add_objects_query(struct buf *query, const char *prefix, unsigned flags,
                              const struct store_page *page)
{
    buf_printf(query, "list-type=2&encoding-type=url%s", flags & LIST_DEEP ? "" : "&delimiter=%2F");
    s3_add_parameter(query, "prefix", prefix);
    if (page->most)
        buf_printf(query, "&max-keys=%zu", page->most);
    /* S3 starts after a name, so this gives it one that is a character shorter. */
    int size = page->start ? (int)strlen(page->start) - 1 : 0;
    while (size > 0 && (page->start[size] & 0xc0) == 0x80)
        size--;
    if (size > (int)strlen(prefix) && !*page->token)
        s3_add_parameter(query, "start-after", path_format("%.*s", size, page->start).text);
}

static bool turn_page(struct store_page *page, struct slice document, const char *name,
                      struct err *err)
{
    struct xml_text next = xml_child_text(document, name);
    struct slice is_truncated = xml_child(document, "IsTruncated");
    if (slice_is_word(is_truncated, "true") && !*next.text)
        return err_set(err, ERR_UNKNOWN, "the server's listing does not lead to its next page");
    return driver_turn_page(page, slice_of(slice_is_word(is_truncated, "false") ? "" : next.text),
                            err);
}

static bool list(const struct store *s, const char *prefix, unsigned flags, struct store_page *page,
                 struct inventory *out, struct err *err)
{
    struct uri parts = {S3_SCHEME, SLICE(""), ""};
    bool of_buckets = is_scheme(prefix);
    if (!of_buckets && !uri_parse(prefix, &parts, err))
        return false;
    struct buf query = URL_BUF;
    if (!of_buckets)
        add_objects_query(&query, parts.name, flags, page);
    if (*page->token)
        s3_add_parameter(&query, "continuation-token", page->token);
    struct s3_request request = {{S3_SCHEME, parts.bucket, ""},
                                 buf_string(&query),
                                 {"GET"},
                                 of_buckets ? "ListAllMyBucketsResult" : "ListBucketResult"};
    struct s3_answer answer;
    bool ok = s3_send(s, &request, &answer, err);
    buf_fini(&query);
    if (ok && of_buckets)
        return read_buckets(answer.document, out, err) &&
               turn_page(page, answer.document, "ContinuationToken", err);
    return ok && read_objects(answer.document, &parts, out, err) &&
           turn_page(page, answer.document, "NextContinuationToken", err);
}

/* One that covers only the parts' checksums ends in a dash and their count. */
static struct slice checksum_header(const struct http_answer *answer, const char *name)
{
    struct slice text = http_answer_header(answer, name);
    return memchr(text.data, '-', text.size) ||
                   slice_is_word(http_answer_header(answer, "x-amz-checksum-type"), "COMPOSITE")
               ? SLICE("")
               : text;
}

static bool get(const struct store *s, const char *uri, unsigned flags, struct item *object,
                struct err *err)
{
    struct uri target;
    struct s3_answer answer;
    if (!driver_parse_object(uri, &target, err) || !s3_head(s, &target, flags, &answer, err))
        return false;
    const struct http_answer *head = &answer.http;
    *object = (struct item){uri, ITEM_FILE};
    object->update_time_us = s3_read_date(http_answer_header(head, "Last-Modified"));
    object->has_crc32c =
        driver_read_crc32c(checksum_header(head, "x-amz-checksum-crc32c"), &object->crc32c) ||
        driver_read_crc32c(http_answer_header(head, S3_CRC32C_HEADER), &object->crc32c);
    return s3_read_version(http_answer_header(head, "ETag"), &object->version, err) &&
           (driver_read_count(http_answer_header(head, "Content-Length"), &object->size) ||
            err_set(err, ERR_UNKNOWN, "the server described %s without a size", uri));
}

static bool make_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct s3_request request = {.http = {"PUT"}};
    if (!driver_parse_bucket(uri, &request.target, err))
        return false;
    struct aws_address address;
    aws_find_address(services_aws(s->services), request.target.bucket, &address);
    struct path body =
        path_format("<CreateBucketConfiguration xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
                    "<LocationConstraint>%s</LocationConstraint></CreateBucketConfiguration>",
                    address.region);
    if (strcmp(address.region, "us-east-1") != 0) /* which must go unsaid */
        request.http.body = slice_of(body.text);
    struct s3_answer answer;
    return s3_send(s, &request, &answer, err) ||
           (answer.was_repeated && s3_failure_is(&answer.http, "BucketAlreadyOwnedByYou")) ||
           err_wrap(err, "cannot make %s", uri);
}

static bool remove_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct s3_request request = {.http = {"DELETE"}};
    struct s3_answer answer;
    return driver_parse_bucket(uri, &request.target, err) &&
           (s3_send(s, &request, &answer, err) ||
            (answer.was_repeated && err->code == ERR_NOT_FOUND) ||
            err_wrap(err, "cannot remove %s", uri));
}

/* A placeholder has nothing to lose, and stores that keep real folders give it no steady ETag. */
static bool remove_object(const struct store *s, const struct item *object, struct err *err)
{
    struct s3_request request = {.http = {"DELETE"}};
    struct s3_answer answer;
    bool is_placeholder = ends_in_slash(object->name) && object->size == 0;
    struct version version =
        is_placeholder || !*object->version.text ? ANY_VERSION : object->version;
    return driver_parse_object(object->name, &request.target, err) &&
           (s3_send_if(s, request, version, &answer, err) || err->code == ERR_ABORTED ||
            err->code == ERR_NOT_FOUND);
}

static bool copy(const struct store *s, const struct item *object, const char *to_uri,
                 struct err *err)
{
    struct buf source = URL_BUF;
    buf_printf(&source, "x-amz-copy-source: /");
    url_encode(&source, slice_of(object->name + strlen(S3_SCHEME)), "/");
    struct path pin = path_format("x-amz-copy-source-if-match: \"%s\"", object->version.text);
    struct s3_request request = {.http = {"PUT", .headers = {buf_string(&source), pin.text}},
                                 .root = "CopyObjectResult",
                                 .is_slow = true};
    struct s3_answer answer;
    bool ok = driver_parse_object(to_uri, &request.target, err) &&
              (s3_send(s, &request, &answer, err) ||
               ((answer.http.status == 412 || s3_failure_is(&answer.http, "NoSuchKey")) &&
                DRIVER_LOST_VERSION(err)));
    buf_fini(&source);
    return ok;
}

static bool try_range(const struct store *s, const struct item *object, struct http_request http,
                      struct http_answer *http_answer, struct err *err)
{
    struct s3_request request = {.http = http};
    struct s3_answer answer = {0};
    struct path pin = path_format("If-Match: \"%s\"", object->version.text);
    http_request_add_header(&request.http, pin.text);
    bool ok = driver_parse_object(object->name, &request.target, err) &&
              s3_try(s, &request, &answer, err);
    *http_answer = answer.http;
    return ok;
}

static bool is_of_version(const struct http_answer *answer, const struct item *object)
{
    struct version version = s3_version_of(http_answer_header(answer, "ETag"));
    return !*version.text || version_equal(version, object->version);
}

/* The ETag is the MD5 of an object that came in one piece, unless KMS or its owner holds its key.
 */
static struct sum_claim read_md5(const struct store *s, const struct http_answer *answer)
{
    struct slice cipher = http_answer_header(answer, "x-amz-server-side-encryption");
    bool is_md5 =
        aws_checks_downloads(services_aws(s->services)) &&
        (!cipher.size || slice_equal(cipher, SLICE("AES256"))) &&
        !http_answer_header(answer, "x-amz-server-side-encryption-customer-algorithm").size;
    struct version etag = s3_version_of(http_answer_header(answer, "ETag"));
    return sum_claim_of_md5(slice_of(is_md5 ? etag.text : ""));
}

static struct sum_claim read_crc(const struct http_answer *answer)
{
    struct sum_claim claims[] = {
        sum_claim_of(SUM_CRC32C, checksum_header(answer, "x-amz-checksum-crc32c")),
        sum_claim_of(SUM_CRC64NVME, checksum_header(answer, "x-amz-checksum-crc64nvme")),
        sum_claim_of(SUM_CRC32, checksum_header(answer, "x-amz-checksum-crc32")),
        sum_claim_of(SUM_CRC32C, http_answer_header(answer, S3_CRC32C_HEADER)),
    };
    size_t i = 0;
    while (i + 1 < COUNT_OF(claims) && !claims[i].kind)
        i++;
    return claims[i];
}

static struct sum_claim read_claim(const struct store *s, const struct http_answer *answer)
{
    struct sum_claim md5 = read_md5(s, answer);
    if (md5.kind || !aws_checks_downloads(services_aws(s->services)))
        return md5;
    return sum_claim_of(SUM_CRC32C, http_answer_header(answer, S3_CRC32C_HEADER));
}

/* The answer for a range has no CRC of the whole, so an object that came in parts is asked first.
 */
static bool learn_crc(const struct store *s, struct range_source *source, struct err *err)
{
    struct uri target;
    struct s3_answer answer;
    if (!driver_parse_object(source->object->name, &target, err))
        return false;
    if (!s3_head(s, &target, LIST_CHECKSUMS, &answer, err))
        return err->code == ERR_NOT_FOUND && DRIVER_LOST_VERSION(err);
    source->claim = read_crc(&answer.http);
    return is_of_version(&answer.http, source->object) || DRIVER_LOST_VERSION(err);
}

static bool download(const struct store *s, const struct item *object, uint64_t offset,
                     uint64_t size, struct channel to, struct err *err)
{
    struct range_source source = {object, try_range, read_claim, .is_of_version = is_of_version};
    bool wants_crc = size && size == object->size && strchr(object->version.text, '-') &&
                     aws_checks_downloads(services_aws(s->services));
    return (!wants_crc || learn_crc(s, &source, err)) &&
           ranges_download(s, &source, offset, size, to, err);
}

const struct driver s3_driver = {
    .make_bucket = make_bucket,
    .remove_bucket = remove_bucket,
    .list = list,
    .get = get,
    .remove = remove_object,
    .download = download,
    .upload = s3_upload,
    .check_upload = s3_check_upload,
    .copy = copy,
    .most_copied_bytes = MOST_COPIED_BYTES,
};
