#include "platform/api/rpc/checks.h"

#include <utf8proc.h>

#include "base/text.h"

bool check_required(const struct message_type *type, const json_t *message, struct err *err)
{
    for (size_t i = 0; i < message_field_count(type); i++) {
        struct field_facts field = message_field_facts(message_field_at(type, i));
        if (field.is_required && !field.is_output_only &&
            !json_object_get(message, field.json_name))
            return err_set(err, ERR_INVALID_ARGUMENT, "%s is required", field.json_name);
    }
    return true;
}

static size_t character_count(struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.data[i] & 0xC0) != 0x80;
    return count;
}

/* Letters of scripts that have no case count as lower-case. */
static bool suits_label(utf8proc_int32_t c, bool must_be_letter)
{
    utf8proc_category_t category = utf8proc_category(c);
    if (category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LO)
        return true;
    return !must_be_letter &&
           (c == '_' || c == '-' || category == UTF8PROC_CATEGORY_ND ||
            category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_NO);
}

static bool is_label_text(struct slice text, bool is_key)
{
    if (character_count(text) > LABEL_MAX_CHARACTERS || (is_key && text.size == 0))
        return false;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t c;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &c);
        if (size <= 0 || !suits_label(c, is_key && at == 0))
            return false;
        at += (size_t)size;
    }
    return true;
}

static bool check_labels(json_t *labels, struct err *err)
{
    if (json_object_size(labels) > LABEL_MAX_COUNT)
        return err_set(err, ERR_INVALID_ARGUMENT, "labels: there are %zu, and the limit is %d",
                       json_object_size(labels), LABEL_MAX_COUNT);
    const char *key;
    json_t *value;
    json_object_foreach(labels, key, value) {
        if (!is_label_text(slice_of(key), true))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "labels: \"%s\" is not a key: start with a letter, and use up to %d "
                           "lower-case letters, digits, underscores and dashes",
                           text_shown(slice_of(key)).text, LABEL_MAX_CHARACTERS);
        if (!is_label_text(json_slice(value), false))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "labels.%s: \"%s\" is not a value: use up to %d lower-case letters, "
                           "digits, underscores and dashes",
                           key, text_shown(json_slice(value)).text, LABEL_MAX_CHARACTERS);
    }
    return true;
}

bool check_resource(const struct message_type *type, const json_t *resource, struct err *err)
{
    size_t length = character_count(json_slice(json_object_get(resource, "displayName")));
    if (length > DISPLAY_NAME_MAX_CHARACTERS)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "displayName has %zu characters, and the limit is %d", length,
                       DISPLAY_NAME_MAX_CHARACTERS);
    return check_required(type, resource, err) &&
           check_labels(json_object_get(resource, "labels"), err);
}
