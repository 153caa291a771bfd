/* wire.h: what the files of the Cloud Storage driver share of the JSON API. */
#pragma once
#include "storage/driver.h"

#define OBJECT_FIELDS "name,size,generation,updated"

/* Appends /b/BUCKET/o/NAME. */
MUST_USE bool wire_add_object(struct buf *url, const char *uri, struct err *err);
void wire_add_parameter(struct buf *url, const char *name, const char *value);

/* One try. */
MUST_USE bool wire_try(const struct store *s, struct http_request request,
                       struct http_answer *answer, struct err *err);
/* As many tries as patience allows. `*was_repeated` says if one failed; it may be NULL. */
MUST_USE bool wire_send(const struct store *s, struct http_request request,
                        struct http_answer *answer, bool *was_repeated, struct err *err);

/* All but the name. Fails with UNKNOWN. */
MUST_USE bool wire_read_object(const json_t *resource, struct item *object, struct err *err);

MUST_USE bool gcs_upload(const struct store *s, struct channel from, const char *uri,
                         struct version *version, struct err *err);
MUST_USE bool gcs_check_upload(const struct store *s, const char *uri, struct err *err);
