/* resources.h: buckets and objects as the JSON API writes them, and objects as uploads describe
 * them. An object's attributes and a bucket's settings are stored under the API's own names. */
#pragma once
#include "platform/api/storage/request.h"
#include "platform/bucket/writes.h"

json_t *bucket_resource_new(const struct storage_request *r, const struct bucket *bucket);
json_t *object_resource_new(const struct storage_request *r, const struct bucket *bucket,
                            const struct object *object);

json_t *json_of_decimal(int64_t number); /* a string, as Google writes 64-bit numbers */

const char *object_content_type(const struct object *object); /* given, or guessed from the name */
const char *object_storage_class(const struct bucket *bucket, const struct object *object);

/* Sets the reply to the object if `ok`, finishes the object, and returns `ok`. */
bool reply_with_object(struct storage_request *r, const struct bucket *bucket,
                       struct object *object, bool ok);

/* Reads an upload's plan from the request's body, if it has one, and its parameters. The attributes
 * are the caller's to release, whatever the result. `content_type` is for want of a better. */
MUST_USE bool plan_read(const struct storage_request *r, struct slice content_type,
                        struct object_plan *plan, struct err *err);

/* These add to `given`, and fail if it already has other values. */
MUST_USE bool checksums_read_fields(const json_t *fields, struct checksums *given, struct err *err);
MUST_USE bool checksums_read_header(const char *x_goog_hash, struct checksums *given,
                                    struct err *err); /* accepts NULL */
