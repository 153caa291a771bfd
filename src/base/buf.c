#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buf_fini(struct buf *b)
{
    free(b->data);
    *b = BUF_WITH_LIMIT(b->limit);
}

/* Capacity always exceeds size, which leaves room for buf_string's NUL. */
bool buf_grow(struct buf *b, size_t extra)
{
    char *data = NULL;
    size_t capacity = 0;
    if (extra <= b->limit - b->size) {
        capacity = CLAMP(2 * b->capacity, MAX(b->size + extra, 255), b->limit) + 1;
        data = realloc(b->data, capacity);
    }
    if (!data) {
        b->failed = true;
        return false;
    }
    b->data = data;
    b->capacity = capacity;
    return true;
}

void buf_printf(struct buf *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *room = buf_reserve(b, length);
    if (!room)
        return;
    va_start(args, format);
    vsnprintf(room, length + 1, format, args);
    va_end(args);
    b->size += length;
}

void buf_drop_front(struct buf *b, size_t count)
{
    if (count == 0)
        return;
    b->size -= count;
    memmove(b->data, b->data + count, b->size);
}

const char *buf_string(struct buf *b)
{
    if (!b->data)
        return "";
    b->data[b->size] = '\0';
    return b->data;
}

bool buf_check(const struct buf *b, const char *what, struct err *err)
{
    if (!b->failed)
        return true;
    bool small = b->limit < MIB;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, "%s is over the limit of %zu %s", what,
                   small ? b->limit : b->limit / MIB, small ? "bytes" : "MiB");
}
