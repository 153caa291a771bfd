/* spelling.h: a name between lowerCamelCase and snake_case. */
#pragma once
#include "base/buf.h"

static inline void spelling_add_snake(struct buf *out, struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        bool is_capital = name.data[i] >= 'A' && name.data[i] <= 'Z';
        if (is_capital)
            buf_add_char(out, '_');
        buf_add_char(out, (char)(name.data[i] + (is_capital ? 'a' - 'A' : 0)));
    }
}

static inline void spelling_add_camel(struct buf *out, struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        bool starts_word = name.data[i] == '_' && i + 1 < name.size && name.data[i + 1] >= 'a' &&
                           name.data[i + 1] <= 'z';
        i += starts_word;
        buf_add_char(out, (char)(name.data[i] - (starts_word ? 'a' - 'A' : 0)));
    }
}
