/* any.h: google.protobuf.Any in JSON: an object's own members beside "@type", or, for a type with a
 * form of its own, that form under "value". */
#pragma once
#include "platform/schema/place.h"

struct any {
    struct slice url;
    const struct message_type *type;
    enum api_version version; /* the one that the URL names */
    json_t *content;
};

/* Fills all but the content. */
MUST_USE bool any_resolve(struct slice url, struct any *any, const struct place *at,
                          struct err *err);
/* Fills it all. The caller releases the content, which shares its members with `json`. */
MUST_USE bool any_unpack(const json_t *json, struct any *any, const struct place *at,
                         struct err *err);

/* A new object, which takes `content`. */
json_t *any_pack(struct slice url, const struct message_type *type, json_t *content);

/* The URL, as a new string, for a caller of that version. Sets `any->version` to the one that the
 * content must then be written in. */
json_t *any_url_for(struct any *any, enum api_version version);
