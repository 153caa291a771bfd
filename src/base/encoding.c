#include "base/encoding.h"

#include <stdint.h>

#include "base/text.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define MAX_PARAMETERS 1000

void hex_encode(struct buf *out, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        buf_add_char(out, "0123456789abcdef"[(unsigned char)bytes.data[i] >> 4]);
        buf_add_char(out, "0123456789abcdef"[bytes.data[i] & 15]);
    }
}

static void add_sextets(struct buf *out, struct slice bytes, const char *alphabet)
{
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        bits = bits << 8 | (unsigned char)bytes.data[i];
        for (count += 8; count >= 6; count -= 6)
            buf_add_char(out, alphabet[bits >> (count - 6) & 63]);
    }
    if (count)
        buf_add_char(out, alphabet[bits << (6 - count) & 63]);
}

void base64_encode(struct buf *out, struct slice bytes)
{
    add_sextets(out, bytes, LETTERS_AND_DIGITS "+/");
    buf_add(out, (struct slice){"==", (3 - bytes.size % 3) % 3});
}

void base64url_encode(struct buf *out, struct slice bytes)
{
    add_sextets(out, bytes, LETTERS_AND_DIGITS "-_");
}

static int sextet_of(char c)
{
    return c >= 'A' && c <= 'Z'   ? c - 'A'
           : c >= 'a' && c <= 'z' ? c - 'a' + 26
           : c >= '0' && c <= '9' ? c - '0' + 52
           : c == '+' || c == '-' ? 62
           : c == '/' || c == '_' ? 63
                                  : -1;
}

bool base64_decode(struct buf *out, struct slice text)
{
    if (text.size % 4 == 0 && !slice_take_suffix(&text, SLICE("==")))
        slice_take_suffix(&text, SLICE("="));
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < text.size; i++) {
        int sextet = sextet_of(text.data[i]);
        if (sextet < 0)
            return false;
        bits = bits << 6 | (uint32_t)sextet;
        count += 6;
        if (count >= 8) {
            count -= 8;
            buf_add_char(out, (char)(bits >> count & 255));
        }
    }
    return text.size % 4 != 1;
}

void url_encode(struct buf *out, struct slice text, const char *kept)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c && (strchr(LETTERS_AND_DIGITS "-._~", c) || strchr(kept, c)))
            buf_add_char(out, c);
        else
            buf_printf(out, "%%%02X", (unsigned char)c);
    }
}

static int nibble_of(char c)
{
    return c >= '0' && c <= '9'   ? c - '0'
           : c >= 'a' && c <= 'f' ? c - 'a' + 10
           : c >= 'A' && c <= 'F' ? c - 'A' + 10
                                  : -1;
}

static const char *decode(struct arena *arena, struct slice text, char plus)
{
    char *copy = arena_alloc(arena, text.size + 1);
    for (size_t from = 0, to = 0; from < text.size; from++, to++) {
        copy[to] = (char)(text.data[from] == '+' ? plus : text.data[from]);
        if (copy[to] == '%') {
            int high = from + 2 < text.size ? nibble_of(text.data[from + 1]) : -1;
            int low = high < 0 ? -1 : nibble_of(text.data[from + 2]);
            copy[to] = (char)(low < 0 ? 0 : high << 4 | low);
            from += 2;
        }
        if (!copy[to])
            return NULL;
    }
    return copy;
}

const char *url_decode(struct arena *arena, struct slice text)
{
    return decode(arena, text, '+');
}

bool parameters_parse(struct arena *arena, struct slice query, struct parameters *out,
                      struct err *err)
{
    size_t most = 1;
    for (size_t i = 0; i < query.size; i++)
        most += query.data[i] == '&';
    if (most > MAX_PARAMETERS)
        return err_set(err, ERR_INVALID_ARGUMENT, "there are more than %d parameters",
                       MAX_PARAMETERS);

    *out = (struct parameters){arena_alloc(arena, most * sizeof *out->items)};
    while (query.size) {
        struct slice pair = slice_take_until(&query, '&'), value = pair;
        struct slice name = slice_take_until(&value, '=');
        struct parameter item = {decode(arena, name, ' '), decode(arena, value, ' ')};
        if (!item.name || !item.value)
            return err_set(err, ERR_INVALID_ARGUMENT, "the parameter \"%s\" has a bad %% escape",
                           text_shown(name).text);
        if (pair.size)
            out->items[out->count++] = item;
    }
    return true;
}

const char *parameters_get(const struct parameters *parameters, const char *name)
{
    for (size_t i = 0; i < parameters->count; i++)
        if (strcmp(parameters->items[i].name, name) == 0)
            return parameters->items[i].value;
    return NULL;
}
