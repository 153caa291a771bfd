#include "platform/site/yaml.h"

#include <errno.h>
#include <stdlib.h>
#include <yaml.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    enum yaml_scalars scalars;
    json_t *anchors; /* name -> [value, how many values it holds, how deep it goes] */
    size_t values, deepest;
    struct err *err;
};

static bool fail_here(struct reader *r, const char *problem, struct slice detail)
{
    return err_set(r->err, ERR_INVALID_ARGUMENT, "line %zu: %s%s", r->event.start_mark.line + 1,
                   problem, text_shown(detail).text);
}

static bool advance(struct reader *r)
{
    const yaml_parser_t *p = &r->parser;
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return true;
    if (p->error == YAML_READER_ERROR)
        return err_set(r->err, ERR_INVALID_ARGUMENT, "byte %zu: %s; save the file as UTF-8",
                       p->problem_offset, p->problem);
    bool is_tab =
        p->buffer.pointer && p->buffer.pointer < p->buffer.last && *p->buffer.pointer == '\t';
    return err_set(r->err, ERR_INVALID_ARGUMENT, "line %zu, column %zu: %s",
                   p->problem_mark.line + 1, p->problem_mark.column + 1,
                   is_tab       ? "indent with spaces, not tabs"
                   : p->problem ? p->problem
                                : "out of memory");
}

static struct slice scalar_text(const yaml_event_t *event)
{
    return (struct slice){(const char *)event->data.scalar.value, event->data.scalar.length};
}

static json_t *typed_scalar(struct slice text)
{
    if (slice_is_word(text, "true") || slice_is_word(text, "false"))
        return json_boolean(slice_is_word(text, "true"));
    double real;
    if (!number_parse(text, &real))
        return json_stringn(text.data, text.size);
    char *end;
    errno = 0;
    long long whole = strtoll(text.data, &end, 10); /* libyaml ends it in a NUL */
    return end == text.data + text.size && errno == 0 ? json_integer(whole) : json_real(real);
}

static bool take_digits(struct slice *text)
{
    size_t count = strspn(text->data, "0123456789");
    *text = slice_from(*text, count);
    return count > 0;
}

/* In YAML 1.1 a real has a point and a sign in any exponent, and a decimal has no leading zero. */
static bool is_dumped_number(struct slice text)
{
    slice_take_prefix(&text, SLICE("-"));
    bool has_leading_zero = text.size > 1 && text.data[0] == '0';
    if (!take_digits(&text))
        return false;
    if (!slice_take_prefix(&text, SLICE(".")))
        return text.size == 0 && !has_leading_zero;
    take_digits(&text);
    return text.size < 2 || text.data[1] == '+' || text.data[1] == '-';
}

static json_t *dumped_scalar(struct slice text)
{
    static const char *const spellings[][2] = {{".inf", "Infinity"},
                                               {"-.inf", "-Infinity"},
                                               {".nan", "NaN"}}; /* as protobuf's JSON has them */
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (slice_equal(text, slice_of(spellings[i][0])))
            return json_string(spellings[i][1]);
    double real;
    bool is_text = number_parse(text, &real) && !is_dumped_number(text);
    return is_text ? json_stringn(text.data, text.size) : typed_scalar(text);
}

static json_t *read_scalar(struct reader *r)
{
    struct slice text = scalar_text(&r->event);
    bool plain = r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !r->event.data.scalar.tag;
    if (plain && (text.size == 0 || slice_is_word(text, "~") || slice_is_word(text, "null")))
        return json_null();
    json_t *value = !plain || r->scalars == YAML_AS_TEXT ? json_stringn(text.data, text.size)
                    : r->scalars == YAML_DUMPED          ? dumped_scalar(text)
                                                         : typed_scalar(text);
    if (!value)
        fail_here(r, "this is not valid Unicode: ", text);
    return value;
}

static bool count_values(struct reader *r, size_t values, size_t depth)
{
    r->values += values;
    r->deepest = MAX(r->deepest, depth);
    if (depth > YAML_MAX_DEPTH)
        return fail_here(r, "the document is nested too deeply", SLICE(""));
    return r->values <= YAML_MAX_VALUES || fail_here(r, "the document is too large", SLICE(""));
}

static json_t *read_value(struct reader *r, size_t depth);

/* A long text counts as many values, since each alias of it is a copy. */
static size_t weight(const yaml_event_t *event)
{
    return 1 + (event->type == YAML_SCALAR_EVENT ? event->data.scalar.length / 64 : 0);
}

static bool read_items(struct reader *r, json_t *list, size_t depth)
{
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (json_array_append_new(list, read_value(r, depth + 1)) != 0)
            return false;
    }
    return false;
}

/* `<<` brings in the members of one mapping or several, except those that are given already. */
static bool merge(struct reader *r, json_t *mapping)
{
    json_t *sources = json_incref(json_object_get(mapping, "<<"));
    json_object_del(mapping, "<<");
    bool ok =
        !sources || json_is_array(sources) || json_object_update_missing(mapping, sources) == 0;
    for (size_t i = 0; ok && i < json_array_size(sources); i++)
        ok = json_object_update_missing(mapping, json_array_get(sources, i)) == 0;
    json_decref(sources);
    return ok || fail_here(r, "only mappings can be merged with <<", SLICE(""));
}

static bool read_member(struct reader *r, json_t *mapping, size_t depth)
{
    if (r->event.type != YAML_SCALAR_EVENT)
        return fail_here(r, "a name must be plain text", SLICE(""));
    struct slice name = scalar_text(&r->event);
    json_t *key = memchr(name.data, '\0', name.size) ? NULL : json_stringn(name.data, name.size);
    bool ok = key || fail_here(r, "this cannot be a name: ", name);
    if (ok && json_object_get(mapping, json_string_value(key)))
        ok = fail_here(r, "this name is given twice: ", name);
    ok = ok && count_values(r, weight(&r->event), depth) && advance(r) &&
         json_object_set_new(mapping, json_string_value(key), read_value(r, depth + 1)) == 0;
    json_decref(key);
    return ok;
}

static bool read_members(struct reader *r, json_t *mapping, size_t depth)
{
    while (advance(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT)
            return merge(r, mapping);
        if (!read_member(r, mapping, depth))
            return false;
    }
    return false;
}

static json_t *read_alias(struct reader *r, size_t depth)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    json_t *value;
    int values, height;
    if (json_unpack(json_object_get(r->anchors, name), "[oii]", &value, &values, &height) != 0) {
        fail_here(r, "no anchor above has the name ", slice_of(name));
        return NULL;
    }
    return count_values(r, (size_t)values, depth + (size_t)height) ? json_deep_copy(value) : NULL;
}

static json_t *read_content(struct reader *r, size_t depth)
{
    if (!count_values(r, weight(&r->event), depth))
        return NULL;
    if (r->event.type == YAML_SCALAR_EVENT)
        return read_scalar(r);
    bool is_list = r->event.type == YAML_SEQUENCE_START_EVENT;
    if (r->scalars == YAML_DUMPED && depth == 0 && !is_list &&
        r->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE)
        r->scalars = YAML_TYPED; /* it is JSON, in which 1e-3 is a number */
    json_t *value = is_list ? json_array() : json_object();
    if (is_list ? read_items(r, value, depth) : read_members(r, value, depth))
        return value;
    json_decref(value);
    return NULL;
}

/* The value that the current event begins. */
static json_t *read_value(struct reader *r, size_t depth)
{
    const yaml_event_t *e = &r->event;
    if (e->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth);
    json_t *anchor = json_string((const char *)(e->type == YAML_SCALAR_EVENT ? e->data.scalar.anchor
                                                : e->type == YAML_SEQUENCE_START_EVENT
                                                    ? e->data.sequence_start.anchor
                                                    : e->data.mapping_start.anchor));
    size_t values_before = r->values, deepest_before = r->deepest;
    r->deepest = depth;
    json_t *value = read_content(r, depth);
    if (value && anchor)
        json_object_set_new(
            r->anchors, json_string_value(anchor),
            json_pack("[Oii]", value, (int)(r->values - values_before), (int)(r->deepest - depth)));
    r->deepest = MAX(r->deepest, deepest_before);
    json_decref(anchor);
    return value;
}

/* Empty documents, as a trailing `---` makes, do not count. */
static bool read_stream(struct reader *r, bool takes_several, json_t *documents)
{
    while (advance(r)) {
        if (r->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        size_t line = r->event.start_mark.line + 1;
        json_t *value = advance(r) ? read_value(r, 0) : NULL;
        if (!value)
            return false;
        if (!json_is_null(value))
            json_array_append_new(documents, value);
        if (!takes_several && json_array_size(documents) > 1)
            return err_set(r->err, ERR_INVALID_ARGUMENT, "line %zu: a second document begins",
                           line);
    }
    return false;
}

/* YAML cannot hold the pair of escapes by which Python's JSON writes an emoji. */
static json_t *parse_json(struct slice text)
{
    slice_take_prefix(&text, SLICE("\xef\xbb\xbf"));
    return json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
}

static json_t *parse(struct slice text, enum yaml_scalars scalars, bool takes_several,
                     struct err *err)
{
    json_t *json = scalars == YAML_DUMPED ? parse_json(text) : NULL;
    if (json)
        return json_pack("[o]", json);
    struct reader r = {.scalars = scalars, .anchors = json_object(), .err = err};
    json_t *documents = json_array();
    bool ok = yaml_parser_initialize(&r.parser) ||
              err_set(err, ERR_RESOURCE_EXHAUSTED, "there is no memory to read YAML");
    if (ok)
        yaml_parser_set_input_string(&r.parser, (const unsigned char *)text.data, text.size);
    if (!ok || !read_stream(&r, takes_several, documents)) {
        json_decref(documents);
        documents = NULL;
    }
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    json_decref(r.anchors);
    return documents;
}

json_t *yaml_parse(struct slice text, enum yaml_scalars scalars, struct err *err)
{
    json_t *documents = parse(text, scalars, false, err);
    if (!documents)
        return NULL;
    json_t *first = json_incref(json_array_get(documents, 0));
    json_decref(documents);
    return first ? first : json_null();
}

json_t *yaml_parse_all(struct slice text, enum yaml_scalars scalars, struct err *err)
{
    return parse(text, scalars, true, err);
}

json_t *yaml_load(const char *path, enum yaml_scalars scalars, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(YAML_MAX_BYTES);
    json_t *document = NULL;
    if (file_read(path, &text, err) && !(document = yaml_parse(buf_slice(&text), scalars, err)))
        err_prefix(err, "%s", path);
    buf_fini(&text);
    return document;
}
