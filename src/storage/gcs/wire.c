#include "storage/gcs/wire.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/timestamp.h"
#include "storage/places.h"

bool wire_add_object(struct buf *url, const char *uri, struct err *err)
{
    struct uri parts;
    if (!driver_parse_object(uri, &parts, err))
        return false;
    buf_printf(url, "/b/%.*s/o/", (int)parts.bucket.size, parts.bucket.data);
    url_encode(url, slice_of(parts.name), "");
    return true;
}

void wire_add_parameter(struct buf *url, const char *name, const char *value)
{
    buf_printf(url, "%c%s=", strchr(buf_string(url), '?') ? '&' : '?', name);
    url_encode(url, slice_of(value), "");
}

static bool try_at_google(const struct store *s, struct http_request request,
                          struct http_answer *answer, struct google_pass *pass, struct err *err)
{
    *answer = (struct http_answer){0};
    if (!google_get_pass(services_google(s->services), s, pass, err))
        return false;
    http_request_add_header(&request, pass->authorization);
    http_request_add_header(&request, pass->billing);
    return driver_try(s, request, answer, err);
}

/* A token can be revoked, or run out sooner than our clock says. */
bool wire_try(const struct store *s, struct http_request request, struct http_answer *answer,
              struct err *err)
{
    if (!s->services)
        return driver_try(s, request, answer, err);
    struct google_pass pass;
    if (try_at_google(s, request, answer, &pass, err))
        return true;
    if (answer->status != 401)
        return false;
    google_forget_pass(services_google(s->services), &pass);
    return try_at_google(s, request, answer, &pass, err);
}

bool wire_send(const struct store *s, struct http_request request, struct http_answer *answer,
               bool *was_repeated, struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    while (!wire_try(s, request, answer, err)) {
        bool goes_on = driver_may_retry(s, answer, &backoff, err);
        if (was_repeated)
            *was_repeated |= goes_on || answer->was_resent;
        if (!goes_on)
            return false;
    }
    return true;
}

bool wire_read_object(const json_t *resource, struct item *object, struct err *err)
{
    uint64_t generation;
    *object = (struct item){object->name, ITEM_FILE};
    if (!driver_read_count(json_slice(json_object_get(resource, "size")), &object->size) ||
        !driver_read_count(json_slice(json_object_get(resource, "generation")), &generation))
        return err_set(err, ERR_UNKNOWN, "the server described %s without a size or a generation",
                       object->name);
    snprintf(object->version.text, sizeof object->version.text, "%" PRIu64, generation);
    object->has_crc32c =
        driver_read_crc32c(json_slice(json_object_get(resource, "crc32c")), &object->crc32c);
    timestamp_parse(json_slice(json_object_get(resource, "updated")), &object->update_time_us);
    return true;
}
