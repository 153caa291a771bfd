#include "platform/control/kfp/step/placeholder.h"

#include "base/text.h"
#include "platform/control/expansion.h"
#include "platform/control/kfp/step/value.h"

#define OPEN SLICE("{{$")
#define CLOSE SLICE("}}")
#define LONGEST_PLACEHOLDER 1024

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

struct filler {
    const struct placeholder_scope *scope;
    size_t *room; /* the bytes that may yet be put in; 0 once that has failed */
    struct err *err;
    bool is_lenient; /* it leaves what it cannot fill */
    bool doubles_dollars, keeps_types;
    bool is_nested; /* in a list or a dictionary, whose own JSON does what json_escape asks */
};

static json_t *fill_value(struct filler f, const json_t *value);

static const json_t *member(const json_t *object, struct slice key)
{
    return json_object_getn(object, key.data, key.size);
}

static bool is_declared(const struct placeholder_scope *s, const char *kind, struct slice name)
{
    return member(json_object_get(s->definitions, kind), name) != NULL;
}

static const json_t *executor_entry(const struct placeholder_scope *s, const char *side,
                                    const char *kind, struct slice name)
{
    return member(json_object_get(json_object_get(s->executor_input, side), kind), name);
}

/* Takes WORD['KEY'] from the front, with either kind of quotes. */
static bool take_subscript(struct slice *rest, const char *word, struct slice *key)
{
    struct slice s = *rest;
    if (!slice_take_prefix(&s, slice_of(word)) || s.size < 2 || s.data[0] != '[' ||
        (s.data[1] != '\'' && s.data[1] != '"'))
        return false;
    char quote = s.data[1];
    s = slice_from(s, 2);
    *key = slice_take_until(&s, quote);
    if (!slice_take_prefix(&s, SLICE("]")))
        return false;
    *rest = s;
    return true;
}

static json_t *lack(const struct filler *f, const char *what, struct slice name)
{
    err_format(f->err, ERR_INVALID_ARGUMENT, "there is no %s \"%s\"", what, text_shown(name).text);
    return NULL;
}

static json_t *note_use(const struct filler *f, struct slice name, const json_t *value)
{
    json_object_setn(f->scope->used, name.data, name.size, (json_t *)value);
    return json_incref((json_t *)value);
}

static json_t *resolve_parameter(const struct filler *f, struct slice name)
{
    const struct placeholder_scope *s = f->scope;
    const json_t *value = member(s->parameters, name);
    bool is_own = is_declared(s, "parameters", name);
    if (!value)
        return is_own || (s->is_rehearsal && slice_starts_with(name, SLICE(CHANNEL_PREFIX)))
                   ? json_string("")
                   : lack(f, "input parameter", name);
    if (!is_own)
        return note_use(f, name, value);
    const struct placeholder_scope late = {.executor_input = s->executor_input};
    return fill_value((struct filler){&late, f->room, f->err, .is_lenient = true}, value);
}

static json_t *new_path_of(const char *uri)
{
    struct slice rest = slice_of(uri);
    return slice_take_prefix(&rest, SLICE("gs://")) ? json_sprintf("/gcs/%s", rest.data)
                                                    : json_string(uri);
}

static json_t *resolve_artifact(const struct filler *f, const char *side, struct slice name,
                                struct slice field)
{
    bool is_input = strcmp(side, "inputs") == 0;
    const json_t *entry = executor_entry(f->scope, side, "artifacts", name);
    if (!entry && !(is_input && is_declared(f->scope, "artifacts", name)))
        return lack(f, is_input ? "input artifact" : "output artifact", name);
    json_t *list = json_object_get(entry, "artifacts"), *first = json_array_get(list, 0);
    json_t *metadata = json_object_get(first, "metadata");
    struct slice key, rest = field;
    if (!field.size)
        return list ? json_incref(list) : json_array();
    if (slice_equal(field, SLICE(".uri")))
        return json_string(json_get_string(first, "uri"));
    if (slice_equal(field, SLICE(".path")))
        return new_path_of(json_get_string(first, "uri"));
    if (slice_equal(field, SLICE(".metadata")))
        return metadata ? json_incref(metadata) : json_object();
    if (!(take_subscript(&rest, ".metadata", &key) || take_subscript(&rest, ".properties", &key)) ||
        rest.size)
        return lack(f, "field", field);
    if (member(metadata, key))
        return json_incref((json_t *)member(metadata, key));
    return first && is_input ? lack(f, "metadata", key) : json_string("");
}

static json_t *resolve_output_file(const struct filler *f, const json_t *output, struct slice name)
{
    json_t *file = json_object_get(output, "outputFile");
    return file ? json_incref(file) : lack(f, "output parameter", name);
}

/* `path` is what follows the dollar sign. Returns a new reference. */
static json_t *resolve(const struct filler *f, struct slice path)
{
    const struct placeholder_scope *s = f->scope;
    struct slice name, rest = path;
    if (!path.size && s->executor_input)
        return json_incref((json_t *)s->executor_input);
    if (take_subscript(&rest, ".inputs.artifacts", &name))
        return resolve_artifact(f, "inputs", name, rest);
    if (take_subscript(&rest, ".outputs.artifacts", &name))
        return resolve_artifact(f, "outputs", name, rest);
    if (take_subscript(&rest, ".inputs.parameters", &name))
        return rest.size ? lack(f, "field", rest) : resolve_parameter(f, name);
    if (take_subscript(&rest, ".outputs.parameters", &name))
        return slice_equal(rest, SLICE(".output_file"))
                   ? resolve_output_file(f, executor_entry(s, "outputs", "parameters", name), name)
                   : lack(f, "field", rest);
    if (slice_equal(path, SLICE(".outputs.output_file")) ||
        slice_equal(path, SLICE(".outputMetadataUri")))
        return resolve_output_file(f, json_object_get(s->executor_input, "outputs"), path);
    slice_take_prefix(&rest, SLICE("."));
    const json_t *fact = member(s->facts, rest);
    return fact ? note_use(f, rest, fact) : lack(f, "placeholder", rest);
}

/* Dollar signs before a parenthesis mean what Kubernetes has them mean, and others are text. */
static void add_literal(const struct filler *f, struct buf *out, struct slice text)
{
    while (f->doubles_dollars && text.size) {
        size_t run = 0;
        while (run < text.size && text.data[run] == '$')
            run++;
        struct slice piece = {text.data, MAX(run, 1)};
        buf_add(out, piece);
        if (run && (run == text.size || (run > 1 && text.data[run] != '(')))
            buf_add(out, piece);
        text = slice_from(text, piece.size);
    }
    buf_add(out, text);
}

static bool spend(const struct filler *f, const struct buf *text)
{
    *f->room = text->failed || text->size >= *f->room ? 0 : *f->room - text->size;
    return *f->room || invalid(f->err, "its placeholders come to more than %zu MiB",
                               PLACEHOLDER_MAX_BYTES / MIB);
}

static bool add_value(const struct filler *f, struct buf *out, const json_t *value, bool escapes)
{
    struct buf text = BUF_WITH_LIMIT(PLACEHOLDER_MAX_BYTES), quoted = text;
    value_add_text(&text, value);
    bool ok = spend(f, &text);
    struct slice piece = buf_slice(&text);
    if (ok && escapes) {
        json_add_quoted(&quoted, piece);
        ok = spend(f, &quoted);
        piece = ok ? (struct slice){quoted.data + 1, quoted.size - 2} : piece;
    }
    if (f->doubles_dollars)
        expansion_add_text(out, piece);
    else
        buf_add(out, piece);
    buf_fini(&text);
    buf_fini(&quoted);
    return ok;
}

/* The first, with its braces; or an empty slice at the end. {{$name}} is a Go template's. */
static struct slice find_placeholder(struct slice text)
{
    const char *end = text.data + text.size, *at = text.data;
    while ((at = memmem(at, (size_t)(end - at), OPEN.data, OPEN.size))) {
        const char *path = at + OPEN.size;
        const char *close =
            memmem(path, MIN((size_t)(end - path), LONGEST_PLACEHOLDER), CLOSE.data, CLOSE.size);
        if (close && (close == path || *path == '.'))
            return slice_between(at, close + CLOSE.size);
        at = path;
    }
    return (struct slice){end, 0};
}

static struct slice path_of(struct slice placeholder)
{
    slice_take_prefix(&placeholder, OPEN);
    slice_take_suffix(&placeholder, CLOSE);
    return placeholder;
}

static bool add_placeholder(const struct filler *f, struct buf *out, struct slice placeholder)
{
    struct slice path = path_of(placeholder);
    /* Google's components use both levels for text that lies inside one JSON string. */
    bool escapes = slice_take_suffix(&path, SLICE(".json_escape[0]")) ||
                   slice_take_suffix(&path, SLICE(".json_escape[1]"));
    json_t *value = resolve(f, path);
    if (!value && f->is_lenient && *f->room) {
        buf_add(out, placeholder);
        return true;
    }
    bool ok = value && add_value(f, out, value, escapes && !f->is_nested);
    json_decref(value);
    return ok || err_wrap(f->err, "%s", text_shown(placeholder).text);
}

static json_t *fill_text(const struct filler *f, struct slice text)
{
    struct buf out = BUF_WITH_LIMIT(2 * (text.size + PLACEHOLDER_MAX_BYTES));
    bool ok = true;
    while (ok && text.size) {
        struct slice placeholder = find_placeholder(text);
        add_literal(f, &out, slice_between(text.data, placeholder.data));
        ok = !placeholder.size || add_placeholder(f, &out, placeholder);
        text = slice_between(placeholder.data + placeholder.size, text.data + text.size);
    }
    json_t *filled = ok ? json_of_slice(buf_slice(&out)) : NULL;
    buf_fini(&out);
    return filled;
}

static json_t *fill_string(const struct filler *f, struct slice text)
{
    json_t *filled = fill_text(f, text), *whole = NULL;
    if (filled && f->keeps_types && text.size && find_placeholder(text).size == text.size)
        whole = resolve(f, path_of(text));
    if (!whole)
        return filled;
    json_decref(filled);
    return whole;
}

static bool fill_members(struct filler f, const json_t *object, json_t *filled)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        json_t *name = fill_text(&f, slice_of(key)), *item = name ? fill_value(f, value) : NULL;
        json_object_set_new(filled, json_string_value(name), item);
        json_decref(name);
        if (!item)
            return false;
    }
    return true;
}

static json_t *fill_value(struct filler f, const json_t *value)
{
    if (json_is_string(value))
        return fill_string(&f, json_slice(value));
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref((json_t *)value);
    f.is_nested = true;
    json_t *filled = json_is_array(value) ? json_array() : json_object();
    bool ok = fill_members(f, value, filled);
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = json_array_append_new(filled, fill_value(f, json_array_get(value, i))) == 0;
    if (ok)
        return filled;
    json_decref(filled);
    return NULL;
}

static bool add_element(const struct filler *f, const json_t *element, json_t *words);

static bool add_concat(const struct filler *f, const json_t *items, json_t *words)
{
    json_t *parts = json_array();
    bool ok = add_element(f, items, parts);
    struct buf whole = BUF_WITH_LIMIT(4 * PLACEHOLDER_MAX_BYTES);
    for (size_t i = 0; i < json_array_size(parts); i++)
        buf_add(&whole, json_slice(json_array_get(parts, i)));
    ok = ok && (!whole.failed || spend(f, &whole));
    json_array_append_new(words, json_of_slice(buf_slice(&whole)));
    buf_fini(&whole);
    json_decref(parts);
    return ok;
}

static bool add_if_present(const struct filler *f, const json_t *choice, json_t *words)
{
    const struct placeholder_scope *s = f->scope;
    struct slice name = json_slice(json_object_get(choice, "InputName"));
    if (!is_declared(s, "parameters", name) && !is_declared(s, "artifacts", name))
        return invalid(f->err, "IfPresent: there is no input \"%s\"", text_shown(name).text);
    bool is_present = member(s->parameters, name) || executor_entry(s, "inputs", "artifacts", name);
    const json_t *then = json_object_get(choice, "Then"), *other = json_object_get(choice, "Else");
    return (!(is_present || s->is_rehearsal) || add_element(f, then, words)) &&
           (is_present || !other || add_element(f, other, words));
}

static bool add_element(const struct filler *f, const json_t *element, json_t *words)
{
    if (json_is_string(element))
        return json_array_append_new(words, fill_text(f, json_slice(element))) == 0;
    if (json_object_get(element, "Concat"))
        return add_concat(f, json_object_get(element, "Concat"), words);
    if (json_object_get(element, "IfPresent"))
        return add_if_present(f, json_object_get(element, "IfPresent"), words);
    if (!json_is_array(element))
        return invalid(f->err, "only strings, Concat and IfPresent can make up a command line");
    for (size_t i = 0; i < json_array_size(element); i++)
        if (!add_element(f, json_array_get(element, i), words))
            return false;
    return true;
}

/* The compiler writes Concat and IfPresent as JSON inside the word. */
static bool add_word(const struct filler *f, const json_t *word, json_t *words)
{
    struct slice text = json_slice(word);
    if (!slice_starts_with(text, SLICE("{\"Concat\":")) &&
        !slice_starts_with(text, SLICE("{\"IfPresent\":")))
        return json_is_string(word) ? add_element(f, word, words)
                                    : invalid(f->err, "it must be a string");
    json_t *element = value_parse_json(text, f->err);
    bool ok = element && add_element(f, element, words);
    json_decref(element);
    return ok;
}

json_t *placeholder_fill_words(const struct placeholder_scope *scope, const json_t *words,
                               struct err *err)
{
    const struct filler f = {scope, &(size_t){PLACEHOLDER_MAX_BYTES}, err, .doubles_dollars = true};
    json_t *filled = json_array();
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (!add_word(&f, json_array_get(words, i), filled)) {
            err_prefix(err, "word %zu", i + 1);
            json_decref(filled);
            return NULL;
        }
    }
    return filled;
}

json_t *placeholder_fill_word(const struct placeholder_scope *scope, struct slice word,
                              struct err *err)
{
    const struct filler f = {scope, &(size_t){PLACEHOLDER_MAX_BYTES}, err, .doubles_dollars = true};
    return fill_text(&f, word);
}

json_t *placeholder_fill_text(const struct placeholder_scope *scope, struct slice text,
                              struct err *err)
{
    return fill_text(&(struct filler){scope, &(size_t){PLACEHOLDER_MAX_BYTES}, err}, text);
}

json_t *placeholder_fill_value(const struct placeholder_scope *scope, const json_t *value,
                               bool keeps_types, struct err *err)
{
    return fill_value((struct filler){scope, &(size_t){PLACEHOLDER_MAX_BYTES}, err,
                                      .is_lenient = true, .keeps_types = keeps_types},
                      value);
}
