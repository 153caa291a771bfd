/* driver.h: what each kind of store implements of store.h, and what those share.
 *
 * A driver is handed a store that is connected to the one place: its `client` is this call's alone,
 * and `url` and `project` are that place's. It has no `services` if that is Trainyard's server. */
#pragma once
#include "storage/backoff.h"
#include "storage/store.h"

#define URL_BUF BUF_WITH_LIMIT(64 * KIB)

struct driver {
    bool (*make_bucket)(const struct store *s, const char *uri, struct err *err);
    bool (*remove_bucket)(const struct store *s, const char *uri, struct err *err);
    /* A scheme alone, as the prefix, lists the buckets. */
    bool (*list)(const struct store *s, const char *prefix, unsigned flags, struct store_page *page,
                 struct inventory *out, struct err *err);
    bool (*get)(const struct store *s, const char *uri, unsigned flags, struct item *object,
                struct err *err);
    bool (*remove)(const struct store *s, const struct item *object, struct err *err);
    bool (*download)(const struct store *s, const struct item *object, uint64_t offset,
                     uint64_t size, struct channel to, struct err *err);
    bool (*upload)(const struct store *s, struct channel from, const char *uri,
                   struct version *version, struct err *err);
    bool (*check_upload)(const struct store *s, const char *uri, struct err *err);
    /* Within the place. May be NULL. */
    bool (*copy)(const struct store *s, const struct item *object, const char *to_uri,
                 struct err *err);
    uint64_t most_copied_bytes;
};

extern const struct driver gcs_driver, s3_driver, folder_driver;

/* Fails with CANCELLED after a signal, or once the call has been abandoned. */
MUST_USE bool driver_check_wanted(const struct store *s, struct err *err);

MUST_USE bool driver_try(const struct store *s, struct http_request request,
                         struct http_answer *answer, struct err *err);

struct backoff driver_backoff(const struct store *s);
/* After a try that failed with `err`: pauses, and says whether to make another. */
bool driver_may_retry(const struct store *s, const struct http_answer *answer,
                      struct backoff *backoff, struct err *err);

MUST_USE bool driver_parse_bucket(const char *uri, struct uri *parts, struct err *err);
MUST_USE bool driver_parse_object(const char *uri, struct uri *parts, struct err *err);
/* The URI of a name in a listing. Callers cut the prefix off it, so that must be there. */
MUST_USE bool driver_name_listed(const struct uri *prefix, struct slice name, struct path *uri,
                                 struct err *err);

/* Takes the token of the next page, which is empty after the last. */
MUST_USE bool driver_turn_page(struct store_page *page, struct slice token, struct err *err);

MUST_USE bool driver_deliver(struct channel to, struct slice bytes, struct err *err);

bool driver_read_count(struct slice digits, uint64_t *count);
bool driver_read_crc32c(struct slice base64, uint32_t *crc32c);

#define DRIVER_LOST_RACE(err) err_set(err, ERR_ABORTED, "another process has written it meanwhile")
#define DRIVER_LOST_VERSION(err)                                                                   \
    err_set(err, ERR_ABORTED, "it was replaced or removed while it was being read")
