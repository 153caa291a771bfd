/* store_wire.h: what the files behind store.h share of the JSON API. */
#pragma once
#include "storage/backoff.h"
#include "storage/store.h"

#define URL_BUF BUF_WITH_LIMIT(64 * KIB)
#define OBJECT_FIELDS "name,size,generation,updated"

/* Appends /b/BUCKET/o/NAME. */
MUST_USE bool wire_add_object(struct buf *url, const char *uri, struct err *err);
void wire_add_parameter(struct buf *url, const char *name, const char *value);

/* One try. */
MUST_USE bool wire_try(const struct store *s, struct http_request request,
                       struct http_answer *answer, struct err *err);
/* After a try that failed with `err`: pauses, and says whether to make another. */
bool wire_may_retry(const struct store *s, const struct http_answer *answer,
                    struct backoff *backoff, struct err *err);
/* As many tries as patience allows. `*was_repeated` says if one failed; it may be NULL. */
MUST_USE bool wire_send(const struct store *s, struct http_request request,
                        struct http_answer *answer, bool *was_repeated, struct err *err);

/* All but the name. Fails with UNKNOWN. */
MUST_USE bool wire_read_object(const json_t *resource, struct item *object, struct err *err);
bool wire_read_crc32c(struct slice base64, uint32_t *crc32c);
bool wire_read_count(struct slice digits, uint64_t *count);
