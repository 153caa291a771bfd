/* schema.h: Google's protobuf descriptors, as constant tables.
 *
 * Inside the server a message is a JSON object in canonical form, which is protobuf's own JSON
 * mapping: lowerCamelCase names, enums by name, 64-bit integers as strings, no nulls outside a
 * Value, and no defaults in fields without presence. codec.h converts to and from it. Where the
 * mapping leaves a choice, or has no answer:
 * - A whole number under 2^53 is a JSON integer, whatever its type. NaN, Infinity and -Infinity are
 *   strings, in a Value too.
 * - An enum's number that has no name stays a number.
 * - A timestamp has six decimals, as timestamp_format gives, or nine if it needs them.
 * - A FieldMask keeps the spelling it came in, since a path may hold a map's key.
 * - No key or string holds a NUL, except a string in a Value.
 *
 * Threads: any. Nothing here needs setting up, and what it returns lasts as long as the program. */
#pragma once
#include "base/json.h"

struct message_type;
struct message_field;
struct method;

/* Vertex AI's v1beta1 is served as v1. It numbers a few fields differently, lacks some and adds
 * others, so whatever reads or writes a message for a caller must know which of them it speaks. */
enum api_version { API_V1, API_V1BETA1 };

/* The package and version that the descriptors of Vertex AI came from. */
const char *schema_source(void);

/* By full name, such as google.cloud.aiplatform.v1.CustomJob; a name in v1beta1 finds its v1 twin.
 * NULL if there is none. */
const struct message_type *message_type_find(struct slice name);
const char *message_type_name(const struct message_type *type);

/* By its JSON or its protobuf name. NULL if there is none. */
const struct message_field *message_field_find(const struct message_type *type, struct slice name);
size_t message_field_count(const struct message_type *type);
const struct message_field *message_field_at(const struct message_type *type, size_t index);

/* What a field holds in canonical form. For a list or a map, what each of its values holds. */
enum value_kind {
    VALUE_BOOLEAN,
    VALUE_NUMBER,
    VALUE_LONG, /* a 64-bit integer, in a string */
    VALUE_STRING,
    VALUE_BYTES,
    VALUE_ENUM,
    VALUE_TIMESTAMP,
    VALUE_DURATION,
    VALUE_JSON, /* Struct, Value, ListValue or Any */
    VALUE_MESSAGE,
};

struct field_facts {
    const char *json_name, *proto_name;
    enum value_kind kind;
    const struct message_type *type; /* for VALUE_MESSAGE */
    bool is_list, is_map;
    bool is_required, is_output_only, is_immutable; /* as Google documents it */
};

struct field_facts message_field_facts(const struct message_field *field);

/* The name of an enum field's value, given by name or by number. NULL if there is none. */
const char *message_field_enum_name(const struct message_field *field, struct slice value);

struct method_facts {
    const char *name; /* such as google.cloud.aiplatform.v1.JobService/CreateCustomJob */
    const struct message_type *request, *response;
    bool is_streaming;
    /* What its operation carries, if it returns one. */
    const struct message_type *operation_response, *operation_metadata;
};

struct method_facts method_facts(const struct method *method);
size_t method_count(void);
const struct method *method_at(size_t index);
