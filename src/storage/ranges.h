/* ranges.h: downloading one version of an object over HTTP. After a cut it asks for the rest, and
 * from a service it asks for several ranges at once. */
#pragma once
#include "storage/driver.h"
#include "storage/verifier.h"

struct range_source {
    const struct item *object;
    /* Gives the GET its URL, pins it to the version, and makes one try. */
    bool (*try_get)(const struct store *s, const struct item *object, struct http_request request,
                    struct http_answer *answer, struct err *err);
    /* What an answer says of the whole object's checksum, for when `claim` is SUM_NONE. */
    struct sum_claim (*read_claim)(const struct store *s, const struct http_answer *answer);
    struct sum_claim claim;
    /* Whether an answer is of that version, for servers that ignore the pin. May be NULL. */
    bool (*is_of_version)(const struct http_answer *answer, const struct item *object);
};

/* As store_download. */
MUST_USE bool ranges_download(const struct store *s, const struct range_source *source,
                              uint64_t offset, uint64_t size, struct channel to, struct err *err);
