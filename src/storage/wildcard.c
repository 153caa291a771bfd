#include "storage/wildcard.h"

#include <limits.h>
#include <stdint.h>

#include "base/text.h"

size_t wildcard_depth(const char *pattern)
{
    if (strstr(pattern, "**"))
        return SIZE_MAX;
    size_t depth = 1;
    for (const char *p = pattern + wildcard_offset(pattern); *p; p++)
        depth += *p == '/' && p[1];
    return depth;
}

/* A byte that is not UTF-8 counts as a character. */
static struct slice take_character(struct slice *text)
{
    size_t size = text_utf8_sequence(*text);
    struct slice character = {text->data, MAX(size, 1)};
    *text = slice_from(*text, character.size);
    return character;
}

/* UTF-8 sorts as its code points do. */
static int compare_characters(struct slice a, struct slice b)
{
    return memcmp(a.data, b.data, MIN(a.size, b.size));
}

static bool class_has(struct slice members, struct slice character)
{
    bool negated = slice_take_prefix(&members, SLICE("!")), found = false;
    while (members.size) {
        struct slice first = take_character(&members), last = first;
        if (members.size > 1 && slice_take_prefix(&members, SLICE("-")))
            last = take_character(&members);
        found |=
            compare_characters(first, character) <= 0 && compare_characters(character, last) <= 0;
    }
    return found != negated;
}

/* A character or a whole class. A [ that is never closed stands for itself. */
static struct slice take_token(struct slice *pattern)
{
    size_t least = slice_starts_with(*pattern, SLICE("[!")) ? 3 : 2; /* a ] may come first */
    const char *end = pattern->data[0] == '[' && pattern->size > least
                          ? memchr(pattern->data + least, ']', pattern->size - least)
                          : NULL;
    if (!end)
        return take_character(pattern);
    struct slice token = slice_between(pattern->data, end + 1);
    *pattern = slice_from(*pattern, token.size);
    return token;
}

static bool token_matches(struct slice token, struct slice character)
{
    if (token.data[0] == '?')
        return character.data[0] != '/';
    if (token.data[0] == '[' && token.size > 1)
        return character.data[0] != '/' &&
               class_has((struct slice){token.data + 1, token.size - 2}, character);
    return slice_equal(token, character);
}

/* In these, reached[i] says whether the pattern so far can match the name's first i bytes. */

static void advance_by_token(bool *reached, struct slice name, struct slice token)
{
    bool before = reached[0];
    reached[0] = false;
    for (struct slice rest = name; rest.size;) {
        bool matches = token_matches(token, take_character(&rest)) && before;
        before = reached[name.size - rest.size];
        reached[name.size - rest.size] = matches;
    }
}

static void advance_by_run(bool *reached, struct slice name, bool crosses_slashes)
{
    for (size_t i = 0; i < name.size; i++)
        reached[i + 1] |= reached[i] && (crosses_slashes || name.data[i] != '/');
}

static void advance_by_folders(bool *reached, struct slice name)
{
    bool has_begun = false;
    for (size_t i = 0; i < name.size; i++) {
        has_begun |= reached[i];
        reached[i + 1] |= has_begun && name.data[i] == '/';
    }
}

bool wildcard_matches(const char *pattern, struct slice name)
{
    bool reached[PATH_MAX + 1];
    struct slice start = {pattern, wildcard_offset(pattern)};
    if (!slice_take_prefix(&name, start) || name.size > PATH_MAX)
        return false;
    memset(reached, 0, name.size + 1);
    reached[0] = true;
    for (struct slice rest = slice_of(pattern + start.size); rest.size;) {
        bool starts_part = rest.data == pattern || rest.data[-1] == '/';
        if (starts_part && slice_take_prefix(&rest, SLICE("**/")))
            advance_by_folders(reached, name);
        else if (slice_take_prefix(&rest, SLICE("**")))
            advance_by_run(reached, name, true);
        else if (slice_take_prefix(&rest, SLICE("*")))
            advance_by_run(reached, name, false);
        else
            advance_by_token(reached, name, take_token(&rest));
    }
    return reached[name.size];
}
