/* multipart.h: MIME multipart bodies (RFC 2046), read as they stream in.
 *
 * The first boundary's line end, CRLF or the bare LF that gcloud sends, is taken for the rest. So
 * data that ends in a CR keeps it. How the input is cut into pieces changes nothing. */
#pragma once
#include "base/buf.h"

#define MULTIPART_MAX_BOUNDARY 200 /* the RFC's 70 is not kept to by all */
#define MULTIPART_MAX_HEADER_BYTES (16 * KIB)

struct multipart_events {
    bool (*begin_part)(void *context, struct slice headers, struct err *err);
    bool (*add_data)(void *context, struct slice piece, struct err *err); /* never empty */
};

struct multipart {
    const struct multipart_events *events;
    void *context;
    enum { MULTIPART_PREAMBLE, MULTIPART_HEADERS, MULTIPART_DATA, MULTIPART_CLOSED } state;
    char delimiter[sizeof "\r\n--" + MULTIPART_MAX_BOUNDARY];
    bool has_crlf;
    struct buf pending;
    size_t not_data; /* leading bytes of `pending` that are the blank line after the headers */
};

/* All fail with INVALID_ARGUMENT, or as an event did. After a failure only multipart_fini is left.
 */
MUST_USE bool multipart_init(struct multipart *m, const char *content_type,
                             const struct multipart_events *events, void *context, struct err *err);
MUST_USE bool multipart_add(struct multipart *m, struct slice piece, struct err *err);
MUST_USE bool multipart_end(const struct multipart *m, struct err *err);
void multipart_fini(struct multipart *m); /* accepts a zeroed one */

/* Takes header lines and the blank line after them from `*text`, if they are all there. */
bool mime_take_headers(struct slice *text, struct slice *headers);
struct slice mime_header(struct slice headers, const char *name); /* empty if it is absent */
