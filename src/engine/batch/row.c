#include "engine/batch/row.h"

#include "base/text.h"

#define MOST_TEXT_BYTES (4 * TABLE_MAX_ROW_BYTES) /* quoting makes a row longer */
#define MOST_MALFORMED_BYTES (64 * KIB)

struct row_texts row_texts_new(void)
{
    struct buf empty = BUF_WITH_LIMIT(MOST_TEXT_BYTES);
    return (struct row_texts){empty, empty, empty, empty};
}

void row_texts_clear(struct row_texts *texts)
{
    buf_clear(&texts->sent);
    buf_clear(&texts->shown);
    buf_clear(&texts->carried);
}

void row_texts_fini(struct row_texts *texts)
{
    buf_fini(&texts->sent);
    buf_fini(&texts->shown);
    buf_fini(&texts->carried);
    buf_fini(&texts->strings);
}

struct batch_row row_of_texts(const struct row_texts *texts, uint64_t line)
{
    if (texts->sent.failed || texts->shown.failed || texts->carried.failed)
        return row_malformed(line, SLICE(""), "the row is too long");
    return (struct batch_row){line, buf_slice(&texts->sent), buf_slice(&texts->shown),
                              buf_slice(&texts->carried)};
}

struct batch_row row_malformed(uint64_t line, struct slice text, const char *reason)
{
    text.size = text_utf8_prefix((struct slice){text.data, MIN(text.size, MOST_MALFORMED_BYTES)});
    return (struct batch_row){line, .shown = text, .code = ERR_INVALID_ARGUMENT,
                              .reason = slice_of(reason), .is_malformed = true};
}

static const char *end_of_string(const char *quote)
{
    const char *at = quote + 1;
    while (*at != '"')
        at += *at == '\\' ? 2 : 1;
    return at + 1;
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (unsigned char)*at <= ' ')
        at++;
    return at;
}

/* If what is at `at` must be replaced, gives its end and its substitute. Otherwise NULL. */
static const char *find_change(const char *at, const char *end, struct slice *substitute)
{
    *substitute = *at == 'N' ? SLICE("null") : *at == 'I' ? SLICE("1e999") : SLICE("");
    switch (*at) {
    case 'N':
        return at + strlen("NaN");
    case 'I':
        return at + strlen("Infinity");
    case '\n':
    case '\r':
        return skip_space(at, end);
    case ',':
        at = skip_space(at + 1, end);
        return *at == ']' || *at == '}' ? at : NULL;
    default:
        return NULL;
    }
}

void add_strict_json(struct buf *out, struct slice json)
{
    const char *copied = json.data, *end = json.data + json.size;
    for (const char *at = json.data; at < end;) {
        struct slice substitute;
        const char *after = find_change(at, end, &substitute);
        if (after) {
            buf_add(out, slice_between(copied, at));
            buf_add(out, substitute);
            at = copied = after;
        } else {
            at = *at == '"' ? end_of_string(at) : at + 1;
        }
    }
    buf_add(out, slice_between(copied, end));
}

void add_json_as_field(struct row_writer *writer, struct buf *out, bool first, struct slice json,
                       struct buf *strings)
{
    struct json_scan scan = json_scan_start(json, strings);
    struct json_scalar scalar;
    struct cell cell =
        json_scan_scalar(&scan, &scalar) ? cell_of_scalar(&scalar) : cell_of_text(json);
    const char *point = memchr(cell.text.data, '.', cell.text.size);
    if (cell.kind == CELL_NUMBER && point && writer->decimal_comma) {
        buf_clear(strings);
        buf_add(strings, slice_between(json.data, point));
        buf_add_char(strings, ',');
        buf_add(strings, slice_between(point + 1, json.data + json.size));
        cell.text = buf_slice(strings);
    }
    row_writer_add_cell(writer, out, first, SLICE(""), &cell);
}
