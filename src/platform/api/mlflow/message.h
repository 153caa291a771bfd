/* message.h: the JSON form of MLflow's requests, checked against a table of their fields. */
#pragma once
#include "base/encoding.h"
#include "base/json.h"

enum wire_type {
    WIRE_TEXT,
    WIRE_KEY, /* of a metric, a parameter or a tag */
    WIRE_CHOICE,
    WIRE_SWITCH,
    WIRE_INTEGER,
    WIRE_TIME,   /* in milliseconds since 1970 */
    WIRE_DOUBLE, /* for json_read_real */
    WIRE_MESSAGE,
};

struct wire_field {
    const char *name;
    enum wire_type type;
    bool is_required;                /* and then a text may not be empty */
    size_t most_characters;          /* of a text; 0 for as many as the request can hold */
    size_t most_items;               /* 0 unless the field is a list */
    const char *const *choices;      /* ends in NULL */
    const struct wire_field *fields; /* of a message; ends in one without a name */
};

/* The query of a GET as a new message. */
json_t *message_of_query(const struct parameters *query, const struct wire_field *fields);

/* Refuses an unknown field, and a value that is wrong, with INVALID_ARGUMENT and its place. Drops
 * nulls, and turns the integers and switches that came as text into what they stand for. */
MUST_USE bool message_check(json_t *message, const struct wire_field *fields, struct err *err);

int64_t message_integer(const json_t *message, const char *name, int64_t if_absent);
