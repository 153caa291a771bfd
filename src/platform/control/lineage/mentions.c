#include "platform/control/lineage/mentions.h"

#include <ctype.h>

#include "platform/control/metadata/subjects.h"

#define URI_MAX_BYTES 1300 /* a bucket's name and an object's */
#define ENDS_TOKEN " \t\r\n\"'`=,;|&()<>"

/* A name with words of both kinds, as --output-data has, is written. */
static const struct {
    const char *word;
    enum mention_hint hint;
} hints[] = {
    {"data", HINT_READ},       {"dataset", HINT_READ},        {"in", HINT_READ},
    {"input", HINT_READ},      {"inputs", HINT_READ},         {"source", HINT_READ},
    {"src", HINT_READ},        {"train", HINT_READ},          {"training", HINT_READ},
    {"validation", HINT_READ}, {"test", HINT_READ},           {"out", HINT_WRITTEN},
    {"output", HINT_WRITTEN},  {"outputs", HINT_WRITTEN},     {"outdir", HINT_WRITTEN},
    {"dest", HINT_WRITTEN},    {"destination", HINT_WRITTEN}, {"save", HINT_WRITTEN},
    {"export", HINT_WRITTEN},
};

static enum mention_hint hint_of(struct slice name)
{
    enum mention_hint hint = HINT_NONE;
    while (name.size) {
        struct slice word = {name.data, 0};
        while (word.size < name.size && isalpha((unsigned char)name.data[word.size]))
            word.size++;
        for (size_t i = 0; i < COUNT_OF(hints); i++)
            if (slice_is_word(word, hints[i].word))
                hint = MAX(hint, hints[i].hint);
        name = slice_from(name, MAX(word.size, 1));
    }
    return hint;
}

static bool is_path(struct slice text)
{
    return slice_starts_with(text, SLICE("gs://")) || slice_starts_with(text, SLICE("/gcs/"));
}

void mentions_add(struct mentions *m, struct slice path, enum mention_hint hint)
{
    if (path.size > URI_MAX_BYTES || memchr(path.data, '$', path.size))
        return;
    json_t *subject = subject_of_path(path);
    size_t i = 0;
    while (subject && i < m->count && strcmp(m->items[i].uri, json_string_value(subject)) != 0)
        i++;
    if (subject && i == m->count && i < MENTIONS_MAX_COUNT)
        m->items[m->count++] =
            (struct mention){arena_copy(&m->arena, json_slice(subject)).data, hint};
    json_decref(subject);
}

/* `flag` is what came just before, and is moved on. A list of paths all belongs to one flag. */
static void gather_script(struct mentions *m, const char *text, struct slice *flag)
{
    while (*text) {
        struct slice token = {text, strcspn(text, ENDS_TOKEN)};
        char after = text[token.size];
        if (is_path(token))
            mentions_add(m, token, hint_of(*flag));
        if (token.size && !(is_path(token) && after == ','))
            *flag = *text == '-' || after == '=' ? token : SLICE("");
        if (after == '>' || after == '<')
            *flag = after == '>' ? SLICE("out") : SLICE("in");
        text += token.size + (after != '\0');
    }
}

/* A word that is one path, or NAME=PATH, is taken whole, since a name may hold spaces. */
static void gather_word(struct mentions *m, const char *word, struct slice *flag)
{
    if (slice_equal(*flag, SLICE("-c"))) { /* a shell's script, even if it starts with a path */
        gather_script(m, word, flag);
        return;
    }
    struct slice value = slice_of(word), name = *flag;
    if (!is_path(value))
        name = slice_take_until(&value, '=');
    if (is_path(value) && !memchr(name.data, ' ', name.size) && !strstr(value.data + 1, "gs://") &&
        !strstr(value.data + 1, "/gcs/")) {
        mentions_add(m, value, hint_of(name));
        *flag = SLICE("");
    } else {
        gather_script(m, word, flag);
    }
}

void mentions_gather(struct mentions *m, const json_t *task)
{
    static const char *const lists[] = {"command", "args"};
    struct slice flag = SLICE("");
    size_t i;
    json_t *item;
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        json_array_foreach(json_object_get(task, lists[list]), i, item)
            gather_word(m, json_slice(item).data, &flag);
    json_array_foreach(json_object_get(task, "env"), i, item) {
        flag = slice_of(json_get_string(item, "name"));
        if (!slice_equal(flag, SLICE("TRAINYARD_SOURCE"))) /* the job's own code */
            gather_word(m, json_get_string(item, "value"), &flag);
    }
}

void mentions_fini(struct mentions *m)
{
    arena_fini(&m->arena);
}
