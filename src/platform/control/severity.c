#include "platform/control/severity.h"

#include <ctype.h>

#include "base/number.h"

#define HEAD_BYTES 120 /* a logger's mark comes after a time and a name at most */

static const struct level {
    const char *word;
    enum severity severity;
} levels[] = {
    {"DEBUG", SEVERITY_DEBUG},         {"INFO", SEVERITY_INFO},         {"NOTICE", SEVERITY_NOTICE},
    {"WARNING", SEVERITY_WARNING},     {"WARN", SEVERITY_WARNING},      {"ERROR", SEVERITY_ERROR},
    {"FATAL", SEVERITY_CRITICAL},      {"CRITICAL", SEVERITY_CRITICAL}, {"ALERT", SEVERITY_ALERT},
    {"EMERGENCY", SEVERITY_EMERGENCY},
};

/* Each of these gives SEVERITY_DEFAULT for a line that is not in its form. */

static enum severity of_word(struct slice word)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (slice_is_word(word, levels[i].word))
            return levels[i].severity;
    return SEVERITY_DEFAULT;
}

static enum severity of_letter(char letter)
{
    return letter == 'I'   ? SEVERITY_INFO
           : letter == 'W' ? SEVERITY_WARNING
           : letter == 'E' ? SEVERITY_ERROR
           : letter == 'F' ? SEVERITY_CRITICAL
                           : SEVERITY_DEFAULT;
}

/* In `form`, 9 stands for a digit and ? for anything. */
static bool starts_like(struct slice line, const char *form)
{
    size_t i = 0;
    for (; form[i] && i < line.size; i++)
        if (form[i] == '9' ? !isdigit((unsigned char)line.data[i])
                           : form[i] != '?' && form[i] != line.data[i])
            return false;
    return !form[i];
}

static enum severity of_glog(struct slice line)
{
    static const char tensorflow[] = "9999-99-99 99:99:99.999999: ? ";
    if (starts_like(line, tensorflow))
        return of_letter(line.data[sizeof tensorflow - 3]);
    slice_take_prefix(&line, SLICE("[")); /* PyTorch's */
    static const char *const forms[] = {"?999 99:99:99", "?9999 99:99:99", "?99999999 99:99:99"};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (starts_like(line, forms[i]))
            return of_letter(line.data[0]);
    return SEVERITY_DEFAULT;
}

/* Whether a word that follows `before` is a field of its own, not part of a sentence. */
static bool is_field(struct slice before)
{
    before = slice_trim(before);
    if (before.size == 0)
        return true;
    char last = before.data[before.size - 1];
    return isdigit((unsigned char)last) || last == '[' || last == ']' || last == '-' ||
           last == '|' || last == ':';
}

/* As in "epoch 3: error: 0.12". */
static bool is_measure(struct slice text)
{
    double value;
    slice_take_suffix(&text, SLICE("%"));
    return number_parse(text, &value);
}

/* ERROR:root:..., 12:00:01 - train - ERROR - ..., git: error: ..., a.py:3: UserWarning: ... */
static enum severity of_mark(struct slice before, struct slice word, struct slice after)
{
    bool is_upper = true;
    for (size_t i = 0; i < word.size; i++)
        is_upper &= isupper((unsigned char)word.data[i]) != 0;
    if (is_upper && is_field(before))
        return of_word(word);
    bool is_label = (before.size == 0 || slice_ends_with(before, SLICE(": "))) &&
                    slice_take_prefix(&after, SLICE(": ")) && !is_measure(after);
    if (!is_label)
        return SEVERITY_DEFAULT;
    return slice_ends_with(word, SLICE("Warning")) ? SEVERITY_WARNING : of_word(word);
}

static enum severity of_first_mark(struct slice line)
{
    enum severity severity = SEVERITY_DEFAULT;
    for (size_t at = 0; !severity && at < MIN(line.size, HEAD_BYTES); at++) {
        size_t start = at;
        while (at < line.size && (isalpha((unsigned char)line.data[at]) || line.data[at] == '_'))
            at++;
        if (at > start)
            severity = of_mark((struct slice){line.data, start},
                               (struct slice){line.data + start, at - start}, slice_from(line, at));
    }
    return severity;
}

/* Other members would be lost with the line, so one that has any is stored whole. */
static enum severity of_json(struct slice line, struct buf *text)
{
    if (!slice_starts_with(line, SLICE("{")) || !memmem(line.data, line.size, "\"severity\"", 10))
        return SEVERITY_DEFAULT;
    json_t *entry = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
    enum severity severity = of_word(json_slice(json_object_get(entry, "severity")));
    const json_t *message = json_object_get(entry, "message");
    bool has_time = json_object_get(entry, "time") || json_object_get(entry, "timestamp");
    bool is_plain = json_is_string(message) && json_object_size(entry) == (has_time ? 3 : 2);
    if (severity)
        buf_add(text, is_plain ? json_slice(message) : line);
    json_decref(entry);
    return severity;
}

/* A traceback runs up to and including its first line that is not indented. */
static enum severity of_traceback(struct slice line, bool *in_traceback)
{
    bool starts = slice_ends_with(line, SLICE("Traceback (most recent call last):"));
    if (!starts && !*in_traceback)
        return SEVERITY_DEFAULT;
    *in_traceback = starts || slice_starts_with(line, SLICE(" "));
    return SEVERITY_ERROR;
}

enum severity severity_of_line(enum log_stream stream, struct slice line, bool *in_traceback,
                               struct buf *text)
{
    if (stream == STREAM_NOTICE || stream == STREAM_WARNING) {
        buf_add(text, line);
        return stream == STREAM_NOTICE ? SEVERITY_INFO : SEVERITY_WARNING;
    }
    enum severity severity = of_json(line, text);
    if (severity)
        return severity;
    buf_add(text, line);
    if (stream == STREAM_ERROR)
        severity = of_traceback(line, in_traceback);
    severity = severity ? severity : of_glog(line);
    severity = severity ? severity : of_first_mark(line);
    return severity ? severity : SEVERITY_INFO;
}
