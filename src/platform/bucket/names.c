#include "platform/bucket/names.h"

#include <limits.h>

#include "base/text.h"

#define BUCKET_PART_MAX 63

static bool is_letter_or_digit(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
}

static bool bucket_name_is_valid(struct slice name)
{
    if (name.size < 3 || name.size > BUCKET_NAME_MAX || !is_letter_or_digit(name.data[0]) ||
        !is_letter_or_digit(name.data[name.size - 1]))
        return false;
    while (name.size) {
        struct slice part = slice_take_until(&name, '.');
        if (part.size == 0 || part.size > BUCKET_PART_MAX)
            return false;
        for (size_t i = 0; i < part.size; i++)
            if (!is_letter_or_digit(part.data[i]) && part.data[i] != '-' && part.data[i] != '_')
                return false;
    }
    return true;
}

bool bucket_check_name(struct slice name, struct err *err)
{
    return bucket_name_is_valid(name) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" is not a bucket name: use 3 to 63 lower-case letters, digits, dashes, "
                   "underscores and dots, with a letter or digit at each end",
                   text_shown(name).text);
}

static const char *fault_of(struct slice name)
{
    if (name.size == 0)
        return "it is empty";
    if (name.size > OBJECT_NAME_MAX)
        return "it is longer than 1,024 bytes";
    if (text_utf8_prefix(name) < name.size)
        return "it is not UTF-8";
    if (memchr(name.data, '\0', name.size) || memchr(name.data, '\r', name.size) ||
        memchr(name.data, '\n', name.size))
        return "it holds a line break or a NUL";
    while (name.size) {
        struct slice segment = slice_take_until(&name, '/');
        if (segment.size == 0)
            return "objects are files here, so it cannot start with a slash or have two in a row. "
                   "Google's SDK makes such names if staging_bucket, or another folder's URI, "
                   "ends in a slash; leave that slash out";
        if (slice_equal(segment, SLICE(".")) || slice_equal(segment, SLICE("..")))
            return "objects are files here, so no part of it can be \".\" or \"..\"";
        if (segment.size > NAME_MAX)
            return "objects are files here, so no part between slashes can pass 255 bytes";
    }
    return NULL;
}

bool object_name_is_valid(struct slice name)
{
    return !fault_of(name);
}

bool object_check_name(struct slice name, struct err *err)
{
    const char *fault = fault_of(name);
    return !fault || err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" cannot be an object's name: %s",
                             text_shown(name).text, fault);
}
