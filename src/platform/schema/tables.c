#include "platform/schema/tables.h"

const char schema_texts[] = {
#include "platform/schema/generated/texts.inc"
};

const struct message_type schema_types[] = {
#include "platform/schema/generated/types.inc"
};

const struct message_field schema_fields[] = {
#include "platform/schema/generated/fields.inc"
};

const struct beta_field schema_beta_fields[] = {
#include "platform/schema/generated/beta_fields.inc"
};

const struct enum_type schema_enums[] = {
#include "platform/schema/generated/enums.inc"
};

const struct enum_value schema_enum_values[] = {
#include "platform/schema/generated/enum_values.inc"
};

const struct method schema_methods[] = {
#include "platform/schema/generated/methods.inc"
};

const struct http_rule schema_rules[] = {
#include "platform/schema/generated/rules.inc"
};

const struct path_variable schema_variables[] = {
#include "platform/schema/generated/variables.inc"
};

const size_t schema_type_count = COUNT_OF(schema_types);
const size_t schema_beta_field_count = COUNT_OF(schema_beta_fields);
const size_t schema_method_count = COUNT_OF(schema_methods);
const size_t schema_rule_count = COUNT_OF(schema_rules);

const char *schema_source(void)
{
    return
#include "platform/schema/generated/source.inc"
        ;
}
