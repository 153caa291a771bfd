/* tables.h: the rows that scripts/generate-schema.py writes, for this folder's use alone.
 *
 * Rows refer to each other by index, and to text by its offset in schema_texts. With no pointers in
 * them the tables need no relocation, and cost nothing until a page of them is read. */
#pragma once
#include "platform/schema/schema.h"

#define VERTEX_V1 "google.cloud.aiplatform.v1."
#define VERTEX_V1BETA1 "google.cloud.aiplatform.v1beta1."

/* How a message is written in JSON. */
enum type_form {
    FORM_OBJECT,
    FORM_WRAPPER,    /* as its one field, which is a scalar */
    FORM_COLLECTION, /* as its one field: Struct and ListValue */
    FORM_VALUE,      /* as whichever field is set */
    FORM_ANY,
    FORM_TIMESTAMP,
    FORM_DURATION,
    FORM_MASK,
};

/* In order of name. A map's entries have a type too, whose fields are the key and the value. */
struct message_type {
    uint32_t name;
    uint16_t first_field, field_count;
    uint8_t form;
    bool has_twin;   /* v1beta1 has a type of the same name */
    bool exceeds_v1; /* it holds, at some depth, a field that we serve and v1 lacks */
};

/* The numbers are those of FieldDescriptorProto.Type. */
enum field_type {
    TYPE_DOUBLE = 1,
    TYPE_FLOAT,
    TYPE_INT64,
    TYPE_UINT64,
    TYPE_INT32,
    TYPE_FIXED64,
    TYPE_FIXED32,
    TYPE_BOOL,
    TYPE_STRING,
    TYPE_MESSAGE = 11,
    TYPE_BYTES,
    TYPE_UINT32,
    TYPE_ENUM,
    TYPE_SFIXED32,
    TYPE_SFIXED64,
    TYPE_SINT32,
    TYPE_SINT64,
};

enum field_flag {
    FLAG_LIST = 1,
    FLAG_MAP = 2,
    FLAG_PRESENCE = 4, /* being set to the default differs from being absent */
    FLAG_REQUIRED = 8,
    FLAG_OUTPUT_ONLY = 16,
    FLAG_IMMUTABLE = 32,
    FLAG_NULL = 64, /* its enum is NullValue, which JSON writes as null */
};

struct message_field {
    uint32_t json_name, proto_name;
    uint32_t numbers[2]; /* by enum api_version; 0 in one that lacks the field */
    uint16_t target;     /* its message type or its enum */
    uint8_t type;
    uint8_t oneof; /* the same for fields that exclude each other; otherwise 0 */
    uint8_t flags;
};

/* A field that only v1beta1 has, and that we do not serve. */
struct beta_field {
    uint32_t json_name, proto_name;
    uint32_t zero; /* its default, where JSON writes that as a string */
    uint32_t number;
    uint16_t owner;
    bool has_presence;
};

struct enum_type {
    uint32_t name;
    uint16_t first_value, value_count;
};

struct enum_value {
    uint32_t name;
    int32_t number;
};

#define NO_TYPE UINT16_MAX

/* In order of name. */
struct method {
    uint32_t name;
    uint16_t request, response, operation_response, operation_metadata;
    bool is_streaming;
};

/* In order of anchor, verb and HTTP method, and then with the fewest wildcards first. */
struct http_rule {
    uint32_t anchor; /* the last segment of the pattern that is no wildcard */
    uint32_t verb;   /* what follows the colon, or "" */
    uint32_t http_method;
    uint32_t pattern; /* segments joined by slashes; a star is any one, and two are one or more */
    uint32_t body;    /* the field that the body fills, a star for all, or "" */
    uint16_t method, first_variable, variable_count;
};

/* Part of a path that fills a field: all but the segments before it and after it. */
struct path_variable {
    uint32_t field_path;
    uint8_t before, after;
};

extern const char schema_texts[];
extern const struct message_type schema_types[];
extern const struct message_field schema_fields[];
extern const struct beta_field schema_beta_fields[];
extern const struct enum_type schema_enums[];
extern const struct enum_value schema_enum_values[];
extern const struct method schema_methods[];
extern const struct http_rule schema_rules[];
extern const struct path_variable schema_variables[];
extern const size_t schema_type_count, schema_beta_field_count, schema_method_count,
    schema_rule_count;

static inline const char *text_at(uint32_t offset)
{
    return schema_texts + offset;
}

/* As strcmp would order `text` and the text at `offset`. */
static inline int text_compare(struct slice text, uint32_t offset)
{
    const unsigned char *a = (const unsigned char *)text.data;
    const unsigned char *b = (const unsigned char *)text_at(offset);
    for (size_t i = 0; i < text.size; i++)
        if (a[i] != b[i] || !b[i])
            return a[i] < b[i] ? -1 : 1;
    return b[text.size] ? -1 : 0;
}

static inline const struct message_field *fields_of(const struct message_type *type)
{
    return &schema_fields[type->first_field];
}

/* For a field of TYPE_MESSAGE. */
static inline const struct message_type *target_of(const struct message_field *field)
{
    return &schema_types[field->target];
}

static inline const struct message_field *map_key_of(const struct message_field *map)
{
    return &fields_of(target_of(map))[0];
}

/* The field that describes each value: for a map, that of its entries; otherwise itself. */
static inline const struct message_field *element_of(const struct message_field *field)
{
    return field->flags & FLAG_MAP ? &fields_of(target_of(field))[1] : field;
}

/* Whether each of the field's values is a message of that form. */
static inline bool field_holds(const struct message_field *field, enum type_form form)
{
    field = element_of(field);
    return field->type == TYPE_MESSAGE && target_of(field)->form == form;
}

static inline bool field_is_repeated(const struct message_field *field)
{
    return field->flags & (FLAG_LIST | FLAG_MAP);
}

static inline bool fields_exclude_each_other(const struct message_field *a,
                                             const struct message_field *b)
{
    return a != b && a->oneof && a->oneof == b->oneof;
}

/* schema.c has the rest. Each gives NULL if there is none. */

/* The field that `message` has set in the same oneof as `field`. */
const struct message_field *field_rival(const struct message_type *type,
                                        const struct message_field *field, const json_t *message);
const struct method *method_find(struct slice name); /* a name in v1beta1 finds its v1 twin */
const struct enum_value *enum_value_named(const struct message_field *field, struct slice name);
const struct enum_value *enum_value_numbered(const struct message_field *field, int64_t number);
const struct beta_field *beta_field_named(const struct message_type *type, struct slice name);
const struct beta_field *beta_field_numbered(const struct message_type *type, uint32_t number);
