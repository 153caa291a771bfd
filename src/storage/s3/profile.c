#include "storage/s3/profile.h"

#include <ctype.h>

#include "base/file.h"
#include "storage/variables.h"

#define MAX_FILE_BYTES (4 * MIB)

struct parser {
    json_t *sections, *section;
    bool has_bare_titles;
    struct slice parent; /* the setting that had no value, under which deeper lines are nested */
    size_t indent;       /* of the last setting that was not nested */
};

static struct slice unquoted(struct slice text)
{
    bool is_quoted = text.size > 1 && (*text.data == '"' || *text.data == '\'') &&
                     text.data[text.size - 1] == *text.data;
    return is_quoted ? (struct slice){text.data + 1, text.size - 2} : text;
}

static void open_section(struct parser *p, struct slice title)
{
    struct slice kind = SLICE("profile");
    if (!p->has_bare_titles && !slice_equal(title, SLICE("default")))
        kind = slice_take_until(&title, ' ');
    title = unquoted(slice_trim(title));
    struct path key =
        path_format("%.*s %.*s", (int)kind.size, kind.data, (int)title.size, title.data);
    if (!json_object_get(p->sections, key.text))
        json_object_set_new_nocheck(p->sections, key.text, json_object());
    p->section = json_object_get(p->sections, key.text);
    p->parent = SLICE("");
}

static void add_setting(struct parser *p, struct slice line, size_t indent)
{
    struct slice name = slice_trim(slice_take_until(&line, '=')), value = slice_trim(line);
    bool is_nested = p->parent.size && indent > p->indent;
    struct path key = path_format("%.*s%s%.*s", is_nested ? (int)p->parent.size : 0, p->parent.data,
                                  is_nested ? "." : "", (int)name.size, name.data);
    for (char *c = key.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    json_object_set_new_nocheck(p->section, key.text, json_stringn_nocheck(value.data, value.size));
    if (!is_nested) {
        p->parent = value.size ? SLICE("") : name;
        p->indent = indent;
    }
}

static bool parse_line(struct parser *p, struct slice whole)
{
    struct slice line = slice_trim(whole);
    if (line.size == 0 || *line.data == '#' || *line.data == ';')
        return true;
    if (*line.data == '[' && memchr(line.data, ']', line.size)) {
        line = slice_from(line, 1);
        open_section(p, slice_trim(slice_take_until(&line, ']')));
        return true;
    }
    size_t indent = (size_t)(line.data - whole.data);
    bool is_setting = memchr(line.data, '=', line.size) != NULL;
    if (p->section && is_setting)
        add_setting(p, line, indent);
    return p->section && (is_setting || indent > p->indent); /* which goes on with a value */
}

bool aws_profile_parse(struct slice text, bool has_bare_titles, json_t *sections, struct err *err)
{
    struct parser p = {sections, .has_bare_titles = has_bare_titles, .parent = SLICE("")};
    if (slice_starts_with(text, SLICE("\xff\xfe")) || slice_starts_with(text, SLICE("\xfe\xff")))
        return err_set(err, ERR_INVALID_ARGUMENT, "it is in UTF-16; AWS's tools and we want UTF-8");
    slice_take_prefix(&text, SLICE("\xef\xbb\xbf"));
    char line_end = text.size && memchr(text.data, '\n', text.size) ? '\n' : '\r';
    for (size_t number = 1; text.size; number++)
        if (!parse_line(&p, slice_take_until(&text, line_end))) /* it may hold a secret */
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "line %zu is neither a [section] nor a NAME = VALUE within one", number);
    return true;
}

static bool read_file(char *const *variables, const char *variable_name, const char *name,
                      json_t *sections, struct err *err)
{
    const char *named = variable(variables, variable_name), *home = variable(variables, "HOME");
    if (!named && !home)
        return true;
    struct path path = !named ? path_format("%s/.aws/%s", home, name)
                       : home && strncmp(named, "~/", 2) == 0 ? path_join(home, named + 2)
                                                              : path_format("%s", named);
    if (!file_exists(path.text))
        return true;
    struct buf text = BUF_WITH_LIMIT(MAX_FILE_BYTES);
    bool ok =
        file_read(path.text, &text, err) &&
        (aws_profile_parse(buf_slice(&text), strcmp(name, "credentials") == 0, sections, err) ||
         err_wrap(err, "%s", path.text));
    buf_fini(&text);
    return ok;
}

static json_t *choose(const json_t *sections, const char *name, struct err *err)
{
    json_t *found =
        json_object_get(sections, path_format("profile %s", either(name, "default")).text);
    if (!found && name) {
        err_format(err, ERR_UNAUTHENTICATED,
                   "AWS_PROFILE names \"%s\", which is not in AWS's config or credentials file",
                   name);
        return NULL;
    }
    json_t *profile = found ? json_incref(found) : json_object();
    struct path services = path_format("services %s", json_get_string(profile, "services"));
    json_object_update(profile, json_object_get(sections, services.text));
    return profile;
}

json_t *aws_profile_load(char *const *variables, struct err *err)
{
    const char *name =
        either(variable(variables, "AWS_PROFILE"), variable(variables, "AWS_DEFAULT_PROFILE"));
    json_t *sections = json_object(), *profile = NULL;
    if (read_file(variables, "AWS_CONFIG_FILE", "config", sections, err) &&
        read_file(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials", sections, err))
        profile = choose(sections, name, err);
    json_decref(sections);
    return profile;
}
