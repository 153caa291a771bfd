/* slice.h: borrowed bytes with a length. A slice need not end in a NUL, and may hold one. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static inline struct slice slice_between(const char *begin, const char *end)
{
    return (struct slice){begin, (size_t)(end - begin)};
}

static inline struct slice slice_from(struct slice s, size_t offset)
{
    return offset ? (struct slice){s.data + offset, s.size - offset} : s; /* `data` may be NULL */
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Whether `s` is `word`, ignoring the case of ASCII letters. */
static inline bool slice_is_word(struct slice s, const char *word)
{
    return s.size == strlen(word) && (s.size == 0 || strncasecmp(s.data, word, s.size) == 0);
}

static inline bool slice_starts_with(struct slice s, struct slice prefix)
{
    return s.size >= prefix.size && slice_equal((struct slice){s.data, prefix.size}, prefix);
}

static inline bool slice_ends_with(struct slice s, struct slice suffix)
{
    return s.size >= suffix.size && slice_equal(slice_from(s, s.size - suffix.size), suffix);
}

/* Removes `prefix` from `*s` if it is there, and says whether it was. */
static inline bool slice_take_prefix(struct slice *s, struct slice prefix)
{
    if (!slice_starts_with(*s, prefix))
        return false;
    *s = slice_from(*s, prefix.size);
    return true;
}

static inline bool slice_take_suffix(struct slice *s, struct slice suffix)
{
    if (!slice_ends_with(*s, suffix))
        return false;
    s->size -= suffix.size;
    return true;
}

/* Returns what comes before the first `separator`, and leaves what follows it in `*rest`. */
static inline struct slice slice_take_until(struct slice *rest, char separator)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct slice head = found ? slice_between(rest->data, found) : *rest;
    *rest = slice_from(*rest, head.size + (found != NULL));
    return head;
}

/* Drops spaces and control characters, NUL among them, from both ends. A leading ESC stays, because
 * it belongs with what follows. */
static inline struct slice slice_trim(struct slice s)
{
    while (s.size && (unsigned char)s.data[s.size - 1] <= ' ')
        s.size--;
    while (s.size && (unsigned char)s.data[0] <= ' ' && s.data[0] != '\033')
        s = slice_from(s, 1);
    return s;
}
