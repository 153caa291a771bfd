/* request.h: one request to the Storage API, alone or in a batch, and its answer. */
#pragma once
#include "platform/api/call.h"
#include "platform/bucket/objects.h"

#define REQUEST_MAX_JSON_BYTES MIB

struct storage_request {
    struct call *call;
    const char *method, *path;
    struct parameters query;
    struct slice batched_headers; /* `data` is NULL unless it is in a batch */

    const struct storage_route *route;
    /* From the path, decoded. The last two are where a copy goes. */
    const char *bucket_name, *object_name, *to_bucket_name, *to_object_name;

    /* By the time a handler runs, the path's bucket has been found and the route's permission
     * checked. The change has the request's preconditions, and audits. */
    struct bucket bucket;
    struct change change;

    json_t *body;  /* an object, for a handler that takes JSON */
    json_t *reply; /* what such a handler answers; NULL for 204 */
};

void request_init(struct storage_request *r, struct call *call);
void request_fini(struct storage_request *r);

static inline struct buckets *request_store(const struct storage_request *r)
{
    return r->call->platform->buckets;
}

const char *request_header(const struct storage_request *r, const char *name); /* or NULL */
const char *request_parameter(const struct storage_request *r, const char *name);

/* Those that read fail with INVALID_ARGUMENT, and leave a value that is absent as it was. */
MUST_USE bool request_read_number(const struct storage_request *r, const char *name,
                                  struct condition *number, struct err *err);
MUST_USE bool request_read_switch(const struct storage_request *r, const char *name, bool *value,
                                  struct err *err);
MUST_USE bool request_read_page(const struct storage_request *r, size_t most, size_t *size,
                                const char **resume_at, struct err *err);
MUST_USE bool request_read_conditions(struct storage_request *r, struct err *err);
MUST_USE bool request_read_source_conditions(const struct storage_request *r,
                                             struct conditions *conditions, struct err *err);
MUST_USE bool request_read_json(struct storage_request *r, struct slice text, struct err *err);

void request_set_next_page(struct storage_request *r, const char *resume_at); /* in the reply */

/* call_allow for a bucket, or with `name` for one of its objects. */
MUST_USE bool request_allow(struct storage_request *r, const struct bucket *bucket,
                            const char *name, const char *permission, struct err *err);

/* Storage's own error shape, and the HTTP status that goes with it. NULL for 304. */
json_t *storage_error_new(const struct err *err, unsigned *status);

/* Answers with the reply if `ok`, and otherwise with the error. Gives up the exchange. */
void request_answer(struct storage_request *r, bool ok, const struct err *err);
