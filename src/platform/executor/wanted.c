#include "platform/executor/wanted.h"

#include <ctype.h>

#define SCHEME "gs://"
#define ENDS_NAME " \t\r\n\"'`,;|&()<>\\"
#define ENDS_QUOTED_NAME "\r\n\"'\\"
#define BEGINS_BLANK "${%" /* that a shell or a format fills in */
#define BUCKET_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

static struct slice up_to_any(struct slice text, const char *characters)
{
    size_t size = 0;
    while (size < MIN(text.size, WANTED_MAX_BYTES + 1) && !strchr(characters, text.data[size]))
        size++;
    return (struct slice){text.data, size};
}

struct slice wanted_bucket(const char *name)
{
    return up_to_any(slice_of(name + strlen(SCHEME)), "/");
}

/* `path` starts with the bucket. */
static void add(struct strset *names, struct slice path, const char *ending)
{
    if (path.size > WANTED_MAX_BYTES || names->count == WANTED_MAX_NAMES)
        return;
    char name[WANTED_MAX_BYTES + 16], *end = stpcpy(name, SCHEME);
    for (size_t i = 0; i < path.size; i++)
        if (path.data[i] != '/' || i == 0 || end[-1] != '/')
            *end++ = path.data[i];
    memcpy(end, ending, strlen(ending) + 1);
    struct slice bucket = wanted_bucket(name);
    if (bucket.size && strspn(bucket.data, BUCKET_CHARACTERS) == bucket.size)
        strset_add(names, slice_of(name));
}

/* One whose blank follows the bucket at once would stand for all of that, which is rarely meant. */
static void add_with_blanks(struct strset *names, struct slice path)
{
    struct slice fixed = up_to_any(path, BEGINS_BLANK), inside = fixed;
    slice_take_until(&inside, '/');
    if (fixed.size == path.size || path.data[fixed.size] == '%')
        add(names, path, "");
    if (fixed.size < path.size && inside.size)
        add(names, fixed, "**");
}

/* `before` is what precedes its scheme, and `rest` what follows. */
static void add_mention(struct strset *names, struct slice before, struct slice rest)
{
    struct slice bare = up_to_any(rest, ENDS_NAME);
    if (!memchr(bare.data, '[', bare.size))
        slice_take_suffix(&bare, SLICE("]"));
    if (slice_ends_with(before, SLICE("\"")) || slice_ends_with(before, SLICE("'"))) {
        struct slice quoted = up_to_any(rest, ENDS_QUOTED_NAME);
        add_with_blanks(names, quoted);
    } else if (up_to_any(before, ENDS_NAME).size == before.size) {
        add(names, up_to_any(rest, "\n"), ""); /* a whole argument may hold anything */
    }
    add_with_blanks(names, bare);
}

void wanted_by_text(struct slice text, struct strset *names)
{
    for (size_t at = 0; at < text.size; at++) {
        struct slice rest = slice_from(text, at);
        bool is_inside_word =
            at && (isalnum((unsigned char)text.data[at - 1]) || text.data[at - 1] == '.');
        if (!is_inside_word &&
            (slice_take_prefix(&rest, SLICE(SCHEME)) || slice_take_prefix(&rest, SLICE("/gcs/"))))
            add_mention(names, (struct slice){text.data, at}, rest);
    }
}

void wanted_by_replica(const struct replica_plan *replica, struct strset *names)
{
    if (replica->source_uri)
        wanted_by_text(slice_of(replica->source_uri), names);
    const json_t *const lists[] = {replica->package_uris, replica->command, replica->args};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < json_array_size(lists[list]); i++)
            wanted_by_text(json_slice(json_array_get(lists[list], i)), names);
    const char *variable;
    json_t *value;
    json_object_foreach((json_t *)replica->env, variable, value)
        if (strcmp(variable, STAGE_SKIP_VARIABLE) != 0)
            wanted_by_text(json_slice(value), names);
}
