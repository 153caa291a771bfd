#include "storage/driver.h"

#include <endian.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/stop.h"
#include "storage/places.h"

#define LONGEST_SERVICE_PAUSE_SECONDS 20
#define UNREMARKED_SECONDS 5

bool driver_check_wanted(const struct store *s, struct err *err)
{
    if (s->is_abandoned && *s->is_abandoned)
        return err_set(err, ERR_CANCELLED, "the transfer was abandoned");
    return s->outlasts_signal || stop_check(err);
}

bool driver_try(const struct store *s, struct http_request request, struct http_answer *answer,
                struct err *err)
{
    *answer = (struct http_answer){0};
    request.stoppable = !s->outlasts_signal;
    request.is_abandoned = s->is_abandoned;
    if (s->services && request.silence_seconds == 0)
        request.silence_seconds =
            MIN(services_silence_seconds(s->services), MAX(s->patience_seconds, 1));
    return driver_check_wanted(s, err) && http_client_send(s->client, &request, answer, err);
}

struct backoff driver_backoff(const struct store *s)
{
    return (struct backoff){s->patience_seconds, s->services ? LONGEST_SERVICE_PAUSE_SECONDS : 0,
                            s->is_abandoned};
}

/* A mistyped endpoint looks like an outage, and the user should not wait for that in silence. */
static void remark_on_delay(struct backoff *backoff, const struct err *err)
{
    if (backoff->has_remarked || backoff->pause_seconds == 0 ||
        clock_seconds() - backoff->first_failure < UNREMARKED_SECONDS)
        return;
    backoff->has_remarked = true;
    log_warning("%s; trying for up to %g seconds", err->message, backoff->patience_seconds);
}

bool driver_may_retry(const struct store *s, const struct http_answer *answer,
                      struct backoff *backoff, struct err *err)
{
    if (!answer->may_pass)
        return false;
    if (s->services)
        remark_on_delay(backoff, err);
    uint64_t asked;
    backoff->asked_seconds =
        driver_read_count(http_answer_header(answer, "Retry-After"), &asked) ? (double)asked : 0;
    if (backoff_pause(backoff))
        return true;
    if (!driver_check_wanted(s, err) || stop_requested())
        return false;
    err_append(err, " (tried for %g seconds)", s->patience_seconds);
    if (s->services)
        err->code = ERR_UNAVAILABLE;
    return false;
}

bool driver_parse_bucket(const char *uri, struct uri *parts, struct err *err)
{
    return uri_parse(uri, parts, err) &&
           (!*parts->name || err_set(err, ERR_INVALID_ARGUMENT,
                                     "%s names something in a bucket, not a bucket", uri));
}

bool driver_parse_object(const char *uri, struct uri *parts, struct err *err)
{
    return uri_parse(uri, parts, err) &&
           (*parts->name ||
            err_set(err, ERR_INVALID_ARGUMENT, "%s is a bucket, not an object", uri));
}

bool driver_name_listed(const struct uri *prefix, struct slice name, struct path *uri,
                        struct err *err)
{
    *uri = path_format("%s%.*s/%.*s", prefix->scheme, (int)prefix->bucket.size, prefix->bucket.data,
                       (int)MIN(name.size, PATH_MAX), name.data);
    struct uri parts;
    return (name.size && uri_parse(uri->text, &parts, err) && strlen(parts.name) == name.size &&
            slice_starts_with(name, slice_of(prefix->name))) ||
           err_set(err, ERR_UNKNOWN, "the server listed %s, which was not asked for", uri->text);
}

bool driver_turn_page(struct store_page *page, struct slice token, struct err *err)
{
    if (token.size && slice_equal(token, slice_of(page->token)))
        return err_set(err, ERR_UNKNOWN, "the server's listing repeats a page without end");
    snprintf(page->token, sizeof page->token, "%.*s", (int)token.size, token.data);
    return strlen(page->token) == token.size ||
           err_set(err, ERR_UNKNOWN, "the server's listing has an unusable token");
}

bool driver_deliver(struct channel to, struct slice bytes, struct err *err)
{
    return to.take ? to.take(to.context, bytes, err) : file_write_all(to.fd, bytes, to.name, err);
}

bool driver_read_count(struct slice digits, uint64_t *count)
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

bool driver_read_crc32c(struct slice base64, uint32_t *crc32c)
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
