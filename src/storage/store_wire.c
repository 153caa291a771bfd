#include "storage/store_wire.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/stop.h"
#include "base/timestamp.h"

bool wire_add_object(struct buf *url, const char *uri, struct err *err)
{
    struct uri parts;
    if (!uri_parse(uri, &parts, err))
        return false;
    buf_printf(url, "/b/%.*s/o/", (int)parts.bucket.size, parts.bucket.data);
    url_encode(url, slice_of(parts.name), "");
    return *parts.name || err_set(err, ERR_INVALID_ARGUMENT, "%s is a bucket, not an object", uri);
}

void wire_add_parameter(struct buf *url, const char *name, const char *value)
{
    buf_printf(url, "%c%s=", strchr(buf_string(url), '?') ? '&' : '?', name);
    url_encode(url, slice_of(value), "");
}

bool wire_try(const struct store *s, struct http_request request, struct http_answer *answer,
              struct err *err)
{
    *answer = (struct http_answer){0};
    request.stoppable = !s->outlasts_signal;
    return (!request.stoppable || stop_check(err)) &&
           http_client_send(s->client, &request, answer, err);
}

bool wire_may_retry(const struct store *s, const struct http_answer *answer,
                    struct backoff *backoff, struct err *err)
{
    if (!answer->may_pass)
        return false;
    if (backoff_pause(backoff))
        return true;
    if (!s->outlasts_signal && !stop_check(err))
        return false;
    if (!stop_requested())
        err_append(err, " (tried for %g seconds)", s->patience_seconds);
    return false;
}

bool wire_send(const struct store *s, struct http_request request, struct http_answer *answer,
               bool *was_repeated, struct err *err)
{
    struct backoff backoff = BACKOFF(s->patience_seconds);
    while (!wire_try(s, request, answer, err)) {
        if (!wire_may_retry(s, answer, &backoff, err))
            return false;
        if (was_repeated)
            *was_repeated = true;
    }
    return true;
}

bool wire_read_count(struct slice digits, uint64_t *count)
{
    *count = 0;
    for (size_t i = 0; i < digits.size; i++) {
        unsigned digit = (unsigned)(digits.data[i] - '0');
        if (digit > 9 || *count > (INT64_MAX - (uint64_t)digit) / 10)
            return false;
        *count = *count * 10 + digit;
    }
    return digits.size > 0;
}

bool wire_read_crc32c(struct slice base64, uint32_t *crc32c)
{
    struct buf bytes = BUF_WITH_LIMIT(64);
    bool ok = base64_decode(&bytes, base64) && !bytes.failed && bytes.size == sizeof *crc32c;
    if (ok) {
        memcpy(crc32c, bytes.data, sizeof *crc32c);
        *crc32c = be32toh(*crc32c);
    }
    buf_fini(&bytes);
    return ok;
}

bool wire_read_object(const json_t *resource, struct item *object, struct err *err)
{
    uint64_t generation;
    *object = (struct item){object->name, ITEM_FILE};
    if (!wire_read_count(json_slice(json_object_get(resource, "size")), &object->size) ||
        !wire_read_count(json_slice(json_object_get(resource, "generation")), &generation))
        return err_set(err, ERR_UNKNOWN, "the server described %s without a size or a generation",
                       object->name);
    snprintf(object->version.text, sizeof object->version.text, "%" PRIu64, generation);
    object->has_crc32c =
        wire_read_crc32c(json_slice(json_object_get(resource, "crc32c")), &object->crc32c);
    timestamp_parse(json_slice(json_object_get(resource, "updated")), &object->update_time_us);
    return true;
}
