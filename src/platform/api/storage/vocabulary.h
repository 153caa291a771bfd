/* vocabulary.h: every field, parameter and header that Cloud Storage's clients may send, and what
 * becomes of it here. Requests are checked against these tables, and the docs are made from them.
 */
#pragma once
#include "base/json.h"

enum treatment {
    TERM_HONOURED,
    TERM_HARMLESS,
    TERM_REFUSED, /* unless its value only turns the feature off */
};

/* Of a field that is stored and given back. */
enum term_shape { TERM_NOT_STORED, TERM_TEXT, TERM_TIME, TERM_MAP };

struct term {
    const char *names; /* one or more, with spaces between */
    enum treatment treatment;
    enum term_shape shape;
    const char *note;
};

struct vocabulary {
    const char *title, *noun;
    const struct term *terms; /* ends in one without names */
};

extern const struct vocabulary bucket_fields, policy_fields, binding_fields, object_fields,
    compose_fields, compose_source_fields, compose_precondition_fields, common_parameters,
    request_headers;

bool words_include(const char *words, const char *word);

/* Both fail with INVALID_ARGUMENT. `also_known` are more names to suggest for a mistyped one. */
MUST_USE bool vocabulary_check_text(const struct vocabulary *vocabulary, const char *name,
                                    const char *value, const char *also_known, struct err *err);
/* Checks the members of `given`, and merges those that are stored into `stored`, as a patch does:
 * null removes a field, or a key of a map. Either may be NULL. */
MUST_USE bool vocabulary_apply(const struct vocabulary *vocabulary, json_t *given, json_t *stored,
                               struct err *err);
