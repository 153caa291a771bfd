/* fields.h: reads a JSON object that a person wrote, such as a section of the configuration, into
 * a struct. A mistyped name gets the nearest match, and a wrong type says what was wanted. */
#pragma once
#include "base/json.h"

enum field_kind {
    FIELD_TEXT,    /* const char * */
    FIELD_SWITCH,  /* bool */
    FIELD_COUNT,   /* uint64_t */
    FIELD_NUMBER,  /* double */
    FIELD_LIST,    /* json_t *, an array */
    FIELD_TEXTS,   /* json_t *, an array of strings */
    FIELD_MAP,     /* json_t *, an object */
    FIELD_OBJECTS, /* json_t *, an array of objects */
};

struct field {
    const char *name;
    enum field_kind kind;
    size_t offset;
    bool required;
};

/* `fields` ends in one without a name. What is absent or null is left as it was, and so is
 * everything if `object` is NULL. What it stores points into `object`. Fails with
 * INVALID_ARGUMENT; the caller adds which object it was. */
MUST_USE bool fields_read(const json_t *object, const struct field *fields, void *out,
                          struct err *err);
