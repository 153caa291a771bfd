/* request.h: one signed request to S3, and what the files of its driver share. */
#pragma once
#include "storage/s3/failure.h"
#include "storage/verifier.h"

/* Metadata on what we write: a mark of that one write, and the checksum of the whole, which many
 * stores keep in no other way for an object that came in parts. */
#define S3_MARK_HEADER "x-amz-meta-trainyard-write"
#define S3_CRC32C_HEADER "x-amz-meta-trainyard-crc32c"

struct s3_request {
    struct uri target;        /* with no bucket, it is the service itself */
    const char *query;        /* escaped, with an "=" in each parameter; may be NULL */
    struct http_request http; /* without a URL, and with at most five headers */
    const char *root;         /* if it is set, success is an XML document with that root */
    bool is_slow;             /* the server may work for minutes before it answers */
};

struct s3_answer {
    struct http_answer http;
    struct slice document; /* the root's content */
    bool was_repeated;     /* an earlier try may have worked, though its answer was lost */
};

/* One try, or a few if the service puts us right about a region, the time or our credentials. */
MUST_USE bool s3_try(const struct store *s, const struct s3_request *request,
                     struct s3_answer *answer, struct err *err);
/* As many as patience allows. */
MUST_USE bool s3_send(const struct store *s, const struct s3_request *request,
                      struct s3_answer *answer, struct err *err);
/* The same, if the object has that version. Otherwise it fails with ABORTED. */
MUST_USE bool s3_send_if(const struct store *s, struct s3_request request, struct version version,
                         struct s3_answer *answer, struct err *err);

/* Fails with NOT_FOUND. */
MUST_USE bool s3_head(const struct store *s, const struct uri *target, unsigned flags,
                      struct s3_answer *answer, struct err *err);

void s3_add_parameter(struct buf *query, const char *name, const char *value);
/* Without its quotes. NO_VERSION if it could not be sent back in a header. */
struct version s3_version_of(struct slice etag);
MUST_USE bool s3_read_version(struct slice etag, struct version *version, struct err *err);
int64_t s3_read_date(struct slice header); /* in microseconds; 0 if it is not one */

MUST_USE bool s3_upload(const struct store *s, struct channel from, const char *uri,
                        struct version *version, struct err *err);
MUST_USE bool s3_check_upload(const struct store *s, const char *uri, struct err *err);
