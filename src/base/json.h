/* json.h: versioned, checksummed JSON documents on disk, and small helpers around jansson. */
#pragma once
#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"

/* A document has "format" and "format_version" members, and a "checksum" of everything else. */
struct document_format {
    const char *name;
    int version; /* the one we write, and the newest we read */
};

json_t *document_new(const struct document_format *format);
void document_seal(json_t *document); /* sets the checksum */
MUST_USE bool document_save(json_t *document, const char *path, struct err *err); /* seals too */

/* Return NULL with DATA_LOSS for a damaged or edited document, FAILED_PRECONDITION for one of
 * another format, and UNIMPLEMENTED for one from a newer release. */
MUST_USE json_t *document_parse(const struct document_format *format, struct slice text,
                                struct err *err);
MUST_USE json_t *document_load(const struct document_format *format, const char *path,
                               struct err *err);

/* json_unpack, failing with DATA_LOSS. */
MUST_USE bool json_read(const json_t *value, struct err *err, const char *format, ...);

json_t *json_of_slice(struct slice text); /* broken UTF-8 is escaped, not refused */
json_t *json_of_double(double value);     /* null unless finite */
json_t *json_of_count(uint64_t count);
struct slice json_slice(const json_t *string); /* empty unless it is a string */

/* Members of an object, or "" and 0 when they are absent or of another type. */
const char *json_get_string(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key);
uint64_t json_get_count(const json_t *object, const char *key);

/* Appends `text` as a JSON string, with its quotes. Broken UTF-8 becomes U+FFFD. */
void json_add_quoted(struct buf *out, struct slice text);
