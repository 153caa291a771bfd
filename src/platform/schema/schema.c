#include "platform/schema/schema.h"

#include <assert.h>
#include <stdlib.h>

#include "base/number.h"
#include "platform/schema/tables.h"

#define NAME_MAX_BYTES 256

static int compare_with_row(const void *name, const void *row)
{
    return text_compare(*(const struct slice *)name, *(const uint32_t *)row);
}

/* In rows that start with their name, and are in order of it. Most of v1beta1 goes by v1's. */
static const void *find_row(struct slice name, const void *rows, size_t count, size_t row_size)
{
    char twin[NAME_MAX_BYTES] = VERTEX_V1;
    const void *row = bsearch(&name, rows, count, row_size, compare_with_row);
    if (row || name.size >= sizeof twin || !slice_take_prefix(&name, SLICE(VERTEX_V1BETA1)))
        return row;
    memcpy(twin + strlen(VERTEX_V1), name.data, name.size);
    name = (struct slice){twin, strlen(VERTEX_V1) + name.size};
    return bsearch(&name, rows, count, row_size, compare_with_row);
}

const struct message_type *message_type_find(struct slice name)
{
    return find_row(name, schema_types, schema_type_count, sizeof *schema_types);
}

const char *message_type_name(const struct message_type *type)
{
    return text_at(type->name);
}

/* A message has three fields on average and some fifty at most, so they are searched in turn. */
const struct message_field *message_field_find(const struct message_type *type, struct slice name)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        if (text_compare(name, field->json_name) == 0 || text_compare(name, field->proto_name) == 0)
            return field;
    }
    return NULL;
}

size_t message_field_count(const struct message_type *type)
{
    return type->field_count;
}

const struct message_field *message_field_at(const struct message_type *type, size_t index)
{
    assert(index < type->field_count);
    return &fields_of(type)[index];
}

const struct message_field *field_rival(const struct message_type *type,
                                        const struct message_field *field, const json_t *message)
{
    for (size_t i = 0; field->oneof && i < type->field_count; i++) {
        const struct message_field *other = &fields_of(type)[i];
        if (fields_exclude_each_other(field, other) &&
            json_object_get(message, text_at(other->json_name)))
            return other;
    }
    return NULL;
}

const struct beta_field *beta_field_named(const struct message_type *type, struct slice name)
{
    for (size_t i = 0; i < schema_beta_field_count; i++) {
        const struct beta_field *field = &schema_beta_fields[i];
        if (&schema_types[field->owner] == type && (text_compare(name, field->json_name) == 0 ||
                                                    text_compare(name, field->proto_name) == 0))
            return field;
    }
    return NULL;
}

const struct beta_field *beta_field_numbered(const struct message_type *type, uint32_t number)
{
    for (size_t i = 0; i < schema_beta_field_count; i++) {
        const struct beta_field *field = &schema_beta_fields[i];
        if (&schema_types[field->owner] == type && field->number == number)
            return field;
    }
    return NULL;
}

static enum value_kind kind_of(const struct message_field *field)
{
    static const enum value_kind kinds_of_forms[] = {
        [FORM_OBJECT] = VALUE_MESSAGE,      [FORM_COLLECTION] = VALUE_JSON,
        [FORM_VALUE] = VALUE_JSON,          [FORM_ANY] = VALUE_JSON,
        [FORM_TIMESTAMP] = VALUE_TIMESTAMP, [FORM_DURATION] = VALUE_DURATION,
        [FORM_MASK] = VALUE_STRING,
    };
    switch (field->type) {
    case TYPE_MESSAGE:
        return field_holds(field, FORM_WRAPPER) ? kind_of(fields_of(target_of(field)))
                                                : kinds_of_forms[target_of(field)->form];
    case TYPE_BOOL:
        return VALUE_BOOLEAN;
    case TYPE_STRING:
        return VALUE_STRING;
    case TYPE_BYTES:
        return VALUE_BYTES;
    case TYPE_ENUM:
        return VALUE_ENUM;
    case TYPE_INT64:
    case TYPE_UINT64:
    case TYPE_SINT64:
    case TYPE_FIXED64:
    case TYPE_SFIXED64:
        return VALUE_LONG;
    default:
        return VALUE_NUMBER;
    }
}

struct field_facts message_field_facts(const struct message_field *field)
{
    return (struct field_facts){
        .json_name = text_at(field->json_name),
        .proto_name = text_at(field->proto_name),
        .kind = kind_of(element_of(field)),
        .type = field_holds(field, FORM_OBJECT) ? target_of(element_of(field)) : NULL,
        .is_list = field->flags & FLAG_LIST,
        .is_map = field->flags & FLAG_MAP,
        .is_required = field->flags & FLAG_REQUIRED,
        .is_output_only = field->flags & FLAG_OUTPUT_ONLY,
        .is_immutable = field->flags & FLAG_IMMUTABLE,
    };
}

const struct enum_value *enum_value_named(const struct message_field *field, struct slice name)
{
    const struct enum_type *type = &schema_enums[field->target];
    const struct enum_value *values = &schema_enum_values[type->first_value];
    for (size_t i = 0; i < type->value_count; i++)
        if (text_compare(name, values[i].name) == 0)
            return &values[i];
    return NULL;
}

const struct enum_value *enum_value_numbered(const struct message_field *field, int64_t number)
{
    const struct enum_type *type = &schema_enums[field->target];
    const struct enum_value *values = &schema_enum_values[type->first_value];
    for (size_t i = 0; i < type->value_count; i++)
        if (values[i].number == number)
            return &values[i];
    return NULL;
}

const char *message_field_enum_name(const struct message_field *field, struct slice value)
{
    field = element_of(field);
    if (field->type != TYPE_ENUM)
        return NULL;
    double number;
    const struct enum_value *found = enum_value_named(field, value);
    if (!found && number_parse(value, &number) && number >= INT32_MIN && number <= INT32_MAX &&
        number == (int32_t)number)
        found = enum_value_numbered(field, (int32_t)number);
    return found ? text_at(found->name) : NULL;
}

const struct method *method_find(struct slice name)
{
    return find_row(name, schema_methods, schema_method_count, sizeof *schema_methods);
}

static const struct message_type *type_at(uint16_t index)
{
    return index == NO_TYPE ? NULL : &schema_types[index];
}

struct method_facts method_facts(const struct method *method)
{
    return (struct method_facts){
        .name = text_at(method->name),
        .request = type_at(method->request),
        .response = type_at(method->response),
        .is_streaming = method->is_streaming,
        .operation_response = type_at(method->operation_response),
        .operation_metadata = type_at(method->operation_metadata),
    };
}

size_t method_count(void)
{
    return schema_method_count;
}

const struct method *method_at(size_t index)
{
    assert(index < schema_method_count);
    return &schema_methods[index];
}
