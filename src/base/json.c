#include "base/json.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/rng.h"
#include "base/text.h"

#define DOCUMENT_MAX_BYTES GIB

/* A checksum of the value, not of its spelling, so it survives another version of jansson, a
 * formatter, or a checkout that changes line ends. Parsing has bounded the depth. */
static uint64_t checksum_value(json_t *value, const char *skipped_key)
{
    uint64_t sum = 0;
    const char *key;
    size_t index;
    json_t *member;
    if (json_is_object(value)) {
        json_object_foreach(value, key, member) {
            if (!skipped_key || strcmp(key, skipped_key) != 0)
                sum += checksum_chain(checksum_value(member, NULL), key, strlen(key));
        }
        return rng_mix(sum + '{');
    }
    if (json_is_array(value)) {
        json_array_foreach(value, index, member)
            sum = rng_mix(sum + checksum_value(member, NULL));
        return rng_mix(sum + '[');
    }
    if (json_is_string(value))
        return checksum_chain('"', json_string_value(value), json_string_length(value));
    if (json_is_number(value)) {
        double number = json_number_value(value) + 0.0; /* -0 counts as 0 */
        return checksum_chain('0', &number, sizeof number);
    }
    return rng_mix(json_is_null(value) ? 'n' : json_is_true(value) ? 't' : 'f');
}

json_t *document_new(const struct document_format *format)
{
    return json_pack("{ss si}", "format", format->name, "format_version", format->version);
}

void document_seal(json_t *document)
{
    struct checksum_text checksum = checksum_format(checksum_value(document, "checksum"));
    json_object_set_new(document, "checksum", json_string(checksum.text));
}

static int append_to_buf(const char *text, size_t size, void *out)
{
    buf_add(out, (struct slice){text, size});
    return 0;
}

bool document_save(json_t *document, const char *path, struct err *err)
{
    document_seal(document);
    struct buf text = BUF_WITH_LIMIT(DOCUMENT_MAX_BYTES);
    text.failed |= json_dump_callback(document, append_to_buf, &text, JSON_INDENT(1)) != 0;
    buf_add_char(&text, '\n');
    bool ok = buf_check(&text, path, err) && file_replace(path, buf_slice(&text), err);
    buf_fini(&text);
    return ok;
}

/* The damage may be in the format or the version, so those count only once a checksum of our kind
 * has vouched for them. A release that sums in another way must give its sums another name. */
static bool document_check(const struct document_format *format, json_t *document, struct err *err)
{
    struct checksum_text checksum = checksum_format(checksum_value(document, "checksum"));
    const char *stored = json_get_string(document, "checksum");
    bool matches = strcmp(stored, checksum.text) == 0;
    bool is_damaged = !matches && strncmp(stored, checksum.text, strlen("xxh3:")) == 0;
    if (!is_damaged && strcmp(json_get_string(document, "format"), format->name) != 0)
        return err_set(err, ERR_FAILED_PRECONDITION, "it is not in the format \"%s\"",
                       format->name);
    double version = json_get_number(document, "format_version");
    if (!is_damaged && version > format->version)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "it has format version %.0f, and this release reads up to %d; upgrade "
                       "Trainyard",
                       version, format->version);
    if (matches)
        return true;
    err_format(err, ERR_DATA_LOSS, "its checksum does not match: it is damaged or altered");
    if (version > format->version)
        err_append(err, " (it claims the newer format version %.0f)", version);
    return false;
}

json_t *document_parse(const struct document_format *format, struct slice text, struct err *err)
{
    json_error_t error;
    slice_take_prefix(&text, SLICE("\ufeff"));
    json_t *document = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &error);
    if (!document) {
        err_format(err, ERR_DATA_LOSS, "it is truncated or damaged at line %d (%s)", error.line,
                   error.text);
        return NULL;
    }
    if (document_check(format, document, err))
        return document;
    json_decref(document);
    return NULL;
}

json_t *document_load(const struct document_format *format, const char *path, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(DOCUMENT_MAX_BYTES);
    json_t *document = NULL;
    if (file_read(path, &text, err) && !(document = document_parse(format, buf_slice(&text), err)))
        err_prefix(err, "%s", path);
    buf_fini(&text);
    return document;
}

bool json_read(const json_t *value, struct err *err, const char *format, ...)
{
    json_error_t error;
    va_list args;
    va_start(args, format);
    int status = json_vunpack_ex((json_t *)value, &error, 0, format, args);
    va_end(args);
    return status == 0 || err_set(err, ERR_DATA_LOSS, "unexpected contents: %s", error.text);
}

json_t *json_of_slice(struct slice text)
{
    json_t *string = json_stringn(text.size ? text.data : "", text.size);
    if (string)
        return string;
    struct buf escaped = BUF_WITH_LIMIT(4 * text.size);
    text_add_printable(&escaped, text);
    string = json_string(buf_string(&escaped));
    buf_fini(&escaped);
    return string;
}

json_t *json_of_double(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_of_count(uint64_t count)
{
    return json_integer((json_int_t)count);
}

struct slice json_slice(const json_t *string)
{
    if (!json_is_string(string))
        return SLICE("");
    return (struct slice){json_string_value(string), json_string_length(string)};
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_slice(json_object_get(object, key)).data;
}

double json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

uint64_t json_get_count(const json_t *object, const char *key)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

/* How many leading bytes are ASCII that needs no escape. */
static size_t count_plain(struct slice text)
{
    size_t count = 0;
    for (unsigned char c; count < text.size; count++)
        if ((c = (unsigned char)text.data[count]) < ' ' || c >= 0x80 || c == '"' || c == '\\')
            break;
    return count;
}

void json_add_quoted(struct buf *out, struct slice text)
{
    buf_add_char(out, '"');
    while (text.size) {
        char c = text.data[0];
        size_t plain = count_plain(text), length = plain ? plain : text_utf8_sequence(text);
        if (length == 0)
            buf_add(out, SLICE("\ufffd"));
        else if (c == '"' || c == '\\')
            buf_printf(out, "\\%c", c);
        else if ((unsigned char)c < ' ')
            buf_printf(out, "\\u%04x", (unsigned)c);
        else
            buf_add(out, (struct slice){text.data, length});
        text = slice_from(text, MAX(length, 1));
    }
    buf_add_char(out, '"');
}
