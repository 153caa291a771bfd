#include "platform/bucket/glob.h"

#include <assert.h>
#include <stdint.h>

#include "base/text.h"
#include "platform/bucket/names.h"

#define MAX_NESTING 8

/* The offsets in the name at which the pattern so far can end. */
struct reach {
    bool at[OBJECT_NAME_MAX + 1];
};

struct matcher {
    struct slice pattern, rest, name;
    const char *fault;
};

/* UTF-8 sorts as its code points do, so a character's bytes serve as its number. */
static uint32_t take_character(struct slice *text)
{
    size_t size = text_utf8_sequence(*text);
    size = MAX(size, 1);
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)text->data[i];
    *text = slice_from(*text, size);
    return number;
}

static uint32_t take_literal(struct matcher *m)
{
    if (slice_take_prefix(&m->rest, SLICE("\\")) && m->rest.size == 0) {
        m->fault = "it ends in a backslash";
        return 0;
    }
    return take_character(&m->rest);
}

/* Takes a class whose "[" has been taken, and says whether `c` is in it. */
static bool take_class(struct matcher *m, uint32_t c)
{
    bool negated =
        slice_take_prefix(&m->rest, SLICE("!")) || slice_take_prefix(&m->rest, SLICE("^"));
    bool found = false;
    do {
        if (m->rest.size == 0) {
            m->fault = "a [ is not closed";
            return false;
        }
        uint32_t low = take_literal(m), high = low;
        if (m->rest.size > 1 && m->rest.data[1] != ']' && slice_take_prefix(&m->rest, SLICE("-")))
            high = take_literal(m);
        found |= low <= c && c <= high;
    } while (!slice_take_prefix(&m->rest, SLICE("]")));
    return found != negated && c != '/';
}

/* Takes what matches one character, and says whether `c` is such a one. */
static bool take_single(struct matcher *m, uint32_t c)
{
    return slice_take_prefix(&m->rest, SLICE("?"))   ? c != '/'
           : slice_take_prefix(&m->rest, SLICE("[")) ? take_class(m, c)
                                                     : take_literal(m) == c;
}

static void match_single(struct matcher *m, struct reach *reach)
{
    struct slice start = m->rest;
    reach->at[m->name.size] = false;
    for (size_t i = m->name.size; i-- > 0;) { /* backwards, as each offset moves to a later one */
        if (!reach->at[i])
            continue;
        reach->at[i] = false;
        struct slice after = slice_from(m->name, i);
        m->rest = start;
        if (take_single(m, take_character(&after)))
            reach->at[m->name.size - after.size] = true;
    }
    m->rest = start;
    take_single(m, 0);
}

enum run { RUN_IN_FOLDER, RUN_ANYTHING, RUN_OF_FOLDERS };

static void match_run(const struct matcher *m, enum run run, struct reach *reach)
{
    bool is_running = reach->at[0];
    for (size_t i = 1; i <= m->name.size; i++) {
        bool after_slash = m->name.data[i - 1] == '/';
        bool is_boundary = i == m->name.size || ((unsigned char)m->name.data[i] & 0xc0) != 0x80;
        is_running &= !(after_slash && run == RUN_IN_FOLDER);
        bool may_end = is_running && (run == RUN_OF_FOLDERS ? after_slash : is_boundary);
        is_running |= reach->at[i];
        reach->at[i] |= may_end;
    }
}

static void match_sequence(struct matcher *m, unsigned depth, struct reach *reach);

static void match_choice(struct matcher *m, unsigned depth, struct reach *reach)
{
    if (depth == MAX_NESTING) {
        m->fault = "its braces nest more than 8 deep";
        return;
    }
    struct reach before = *reach;
    *reach = (struct reach){0};
    do {
        struct reach branch = before;
        match_sequence(m, depth + 1, &branch);
        for (size_t i = 0; i <= m->name.size; i++)
            reach->at[i] |= branch.at[i];
    } while (!m->fault && slice_take_prefix(&m->rest, SLICE(",")));
    if (!m->fault && !slice_take_prefix(&m->rest, SLICE("}")))
        m->fault = "a { is not closed";
}

static void match_sequence(struct matcher *m, unsigned depth, struct reach *reach)
{
    while (!m->fault && m->rest.size &&
           !(depth && (*m->rest.data == ',' || *m->rest.data == '}'))) {
        bool starts_folder = m->rest.data == m->pattern.data || m->rest.data[-1] == '/';
        if (starts_folder && slice_take_prefix(&m->rest, SLICE("**/")))
            match_run(m, RUN_OF_FOLDERS, reach);
        else if (slice_take_prefix(&m->rest, SLICE("**")))
            match_run(m, RUN_ANYTHING, reach);
        else if (slice_take_prefix(&m->rest, SLICE("*")))
            match_run(m, RUN_IN_FOLDER, reach);
        else if (slice_take_prefix(&m->rest, SLICE("{")))
            match_choice(m, depth, reach);
        else
            match_single(m, reach);
    }
}

static bool match(struct matcher *m)
{
    struct reach reach = {.at[0] = true};
    match_sequence(m, 0, &reach);
    return reach.at[m->name.size];
}

bool glob_check(struct slice pattern, struct err *err)
{
    struct matcher m = {pattern, pattern, SLICE("")};
    if (pattern.size > GLOB_MAX_BYTES)
        m.fault = "it is longer than 1,024 bytes";
    else if (text_utf8_prefix(pattern) < pattern.size)
        m.fault = "it is not UTF-8";
    match(&m);
    return !m.fault || err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a glob: %s",
                               text_shown(pattern).text, m.fault);
}

bool glob_matches(struct slice pattern, struct slice name)
{
    assert(name.size <= OBJECT_NAME_MAX);
    return match(&(struct matcher){pattern, pattern, name});
}

struct slice glob_literal_prefix(struct slice pattern)
{
    size_t size = 0;
    while (size < pattern.size && !strchr("*?[{\\", pattern.data[size]))
        size++;
    return (struct slice){pattern.data, size};
}
