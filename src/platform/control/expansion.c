#include "platform/control/expansion.h"

#define MAX_WORD_BYTES (120 * KIB) /* the kernel takes 128 KiB, with a variable's name */
#define MAX_TEXT_BYTES (512 * KIB) /* of a replica's command and variables, once expanded */

/* Expands a replica's texts, within one limit for them all. */
struct expander {
    json_t *variables;
    struct buf text;
    size_t used_bytes;
};

void expansion_apply(struct slice text, const json_t *variables, struct buf *out)
{
    bool may_close = true; /* so that a run of "$(" is searched only once */
    while (text.size && !out->failed) {
        const char *dollar = memchr(text.data, '$', text.size), *end = text.data + text.size;
        if (!dollar || dollar + 1 == end) {
            buf_add(out, text);
            return;
        }
        buf_add(out, slice_between(text.data, dollar));
        const char *close = NULL;
        if (dollar[1] == '(' && may_close)
            may_close = (close = memchr(dollar, ')', (size_t)(end - dollar)));

        const char *next = close ? close + 1 : dollar + 2;
        const json_t *value =
            close ? json_object_getn(variables, dollar + 2, (size_t)(close - dollar - 2)) : NULL;
        buf_add(out, value              ? json_slice(value)
                     : dollar[1] == '$' ? SLICE("$")
                                        : slice_between(dollar, next));
        text = slice_between(next, end);
    }
}

void expansion_add_text(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        buf_add(out, text.data[i] == '$' ? SLICE("$$") : (struct slice){text.data + i, 1});
}

/* A new string. Past a limit, it leaves `x->text.failed` set for good. */
static json_t *expand(struct expander *x, const json_t *text)
{
    x->text.size = 0;
    expansion_apply(json_slice(text), x->variables, &x->text);
    x->used_bytes += x->text.size + sizeof(char *) + 1;
    x->text.failed |= x->used_bytes > MAX_TEXT_BYTES;
    return json_of_slice(buf_slice(&x->text));
}

static const json_t *expand_words(struct expander *x, const json_t *words, struct roster *roster)
{
    if (!words)
        return NULL;
    json_t *expanded = json_array();
    json_array_append_new(roster->made, expanded);
    for (size_t i = 0; i < json_array_size(words) && !x->text.failed; i++)
        json_array_append_new(expanded, expand(x, json_array_get(words, i)));
    return expanded;
}

bool expansion_fill(const json_t *container, json_t *variables, struct roster *roster,
                    struct replica_plan *replica, struct err *err)
{
    struct expander x = {variables, BUF_WITH_LIMIT(MAX_WORD_BYTES)};
    const json_t *env = json_object_get(container, "env");
    for (size_t i = 0; i < json_array_size(env) && !x.text.failed; i++) {
        const json_t *entry = json_array_get(env, i);
        const char *variable = json_get_string(entry, "name");
        x.used_bytes += strlen(variable);
        json_object_set_new(variables, variable, expand(&x, json_object_get(entry, "value")));
    }
    replica->env = variables;
    replica->command = expand_words(&x, json_object_get(container, "command"), roster);
    replica->args = expand_words(&x, json_object_get(container, "args"), roster);
    bool fits = !x.text.failed;
    buf_fini(&x.text);
    return fits || err_set(err, ERR_INVALID_ARGUMENT,
                           "command, args and env may hold %zu KiB each and %zu KiB in all, once "
                           "$(NAME) is expanded; pass larger inputs as files in a bucket",
                           MAX_WORD_BYTES / KIB, MAX_TEXT_BYTES / KIB);
}
