#include "cli/instance_file.h"

#include "base/json_scan.h"
#include "engine/batch/input.h"
#include "engine/data/read/reader.h"

/* Where the instances lie in a text. */
struct layout {
    struct slice list; /* an array of them; or empty if they come one after another */
    struct slice parameters;
};

static struct json_scan scan_of(struct slice text, struct buf *strings)
{
    struct json_scan s = json_scan_start(text, strings);
    s.lenient = true;
    return s;
}

static struct slice take_value(struct json_scan *s)
{
    json_scan_peek(s);
    const char *start = s->at;
    return json_scan_skip(s) ? slice_between(start, s->at) : SLICE("");
}

static struct layout layout_of_one(struct slice value, struct buf *strings)
{
    struct json_scan s = scan_of(value, strings);
    struct layout layout = {0};
    struct slice key;
    if (json_scan_peek(&s) != '{')
        return (struct layout){json_scan_peek(&s) == '[' ? value : SLICE("")};
    json_scan_enter(&s);
    for (size_t i = 0; json_scan_member(&s, i, &key); i++) {
        bool is_list = slice_equal(key, SLICE("instances")) && json_scan_peek(&s) == '[';
        bool is_parameters = slice_equal(key, SLICE("parameters"));
        struct slice member = take_value(&s);
        layout.list = is_list ? member : layout.list;
        layout.parameters = is_parameters ? member : layout.parameters;
    }
    return layout.list.size ? layout : (struct layout){0};
}

static bool find_layout(struct slice text, bool is_lines, struct buf *strings,
                        struct layout *layout, struct err *err)
{
    struct json_scan s = scan_of(text, strings);
    struct slice first = take_value(&s);
    size_t count = 1;
    for (; json_scan_peek(&s); count++)
        take_value(&s);
    if (!json_scan_finish(&s))
        return err_set(err, ERR_INVALID_ARGUMENT, "line %llu is not JSON: %s",
                       (unsigned long long)count_line_ends(slice_between(s.begin, s.at)) + 1,
                       s.problem);
    *layout = count == 1 && !(is_lines && *first.data == '[') ? layout_of_one(first, strings)
                                                              : (struct layout){0};
    return true;
}

bool instance_text_read(struct slice text, bool is_lines, const struct instance_reading *reading,
                        struct err *err)
{
    struct buf strings = BUF_WITH_LIMIT(INSTANCE_JSON_MAX_BYTES), strict = strings;
    struct layout layout = {0};
    bool ok = find_layout(text, is_lines, &strings, &layout, err);
    if (ok && layout.parameters.size && reading->parameters)
        add_strict_json(reading->parameters, layout.parameters);
    struct json_scan s = scan_of(layout.list.size ? layout.list : text, &strings);
    if (layout.list.size && json_scan_peek(&s))
        json_scan_enter(&s);
    for (size_t i = 0;
         ok && (layout.list.size ? json_scan_element(&s, i) : json_scan_peek(&s) != 0); i++) {
        buf_clear(&strict);
        add_strict_json(&strict, take_value(&s));
        ok = buf_check(&strict, "an instance", err) &&
             reading->visit(reading->context, buf_slice(&strict), err);
    }
    buf_fini(&strict);
    buf_fini(&strings);
    return ok;
}

static bool has_line_name(const char *name)
{
    struct slice rest = slice_of(name);
    slice_take_suffix(&rest, SLICE(".gz"));
    const char *dot = memrchr(rest.data, '.', rest.size);
    struct slice extension = dot ? slice_between(dot, rest.data + rest.size) : SLICE("");
    return slice_is_word(extension, ".jsonl") || slice_is_word(extension, ".ndjson");
}

static bool read_json(struct text_stream *stream, const char *name,
                      const struct instance_reading *reading, struct err *err)
{
    while (!stream->ended) {
        if (text_stream_window(stream).size > INSTANCE_JSON_MAX_BYTES / 2)
            return err_set(err, ERR_OUT_OF_RANGE, "%s is too large; use a batch prediction", name);
        if (!text_stream_extend(stream, err))
            return false;
    }
    return instance_text_read(text_stream_window(stream), has_line_name(name), reading, err) ||
           err_wrap(err, "%s", name);
}

static bool visit_row(void *context, const struct batch_row *row, struct err *err)
{
    const struct instance_reading *reading = context;
    if (row->code && row->line)
        return err_set(err, row->code, "line %llu: %.*s", (unsigned long long)row->line,
                       (int)row->reason.size, row->reason.data);
    return row->code ? err_set(err, row->code, "%.*s", (int)row->reason.size, row->reason.data)
                     : reading->visit(reading->context, row->sent, err);
}

static bool read_table(const struct source_file *source, const struct instance_reading *reading,
                       struct err *err)
{
    struct batch_order order = {.reads_csv = true,
                                .instance_type = reading->as_objects ? "object" : NULL,
                                .excluded = reading->ignored,
                                .schema = reading->schema};
    struct input_file file = {{source->path, source->path}};
    struct arena arena = {0};
    bool ok = cells_survey(&file, &order, &arena, err) &&
              (cells_read(&file, &order, visit_row, (void *)reading, err) ||
               err_wrap(err, "%s", source->name));
    arena_fini(&arena);
    return ok;
}

static bool read_file(const struct source_file *file, const struct instance_reading *reading,
                      struct err *err)
{
    struct text_stream stream;
    bool ok = text_stream_open(&stream, file, NULL, err);
    if (ok)
        ok = has_line_name(file->name) || json_reader_recognises(text_stream_window(&stream))
                 ? read_json(&stream, file->name, reading, err)
                 : read_table(file, reading, err);
    text_stream_close(&stream);
    return ok;
}

bool instance_file_read(const char *name, const struct instance_reading *reading, struct err *err)
{
    struct slice text = slice_trim(slice_of(name));
    if (text.size && char_is_in(*text.data, "[{") && !file_exists(name))
        return instance_text_read(text, false, reading, err);
    struct source source;
    bool ok = source_open(&source, name, err);
    for (size_t i = 0; ok && i < source.count; i++)
        ok = read_file(&source.files[i], reading, err);
    source_close(&source);
    return ok;
}
