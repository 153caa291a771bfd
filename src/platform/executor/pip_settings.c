#include "platform/executor/pip_settings.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/file.h"
#include "platform/executor/variables.h"

enum { SHAPES_RESULT = 1, NAMES_PLACES = 2 };

static const struct setting {
    const char *name;
    unsigned traits;
} settings[] = {
    {"PIP_INDEX_URL", SHAPES_RESULT | NAMES_PLACES},
    {"PIP_EXTRA_INDEX_URL", SHAPES_RESULT | NAMES_PLACES},
    {"PIP_FIND_LINKS", SHAPES_RESULT | NAMES_PLACES},
    {"PIP_CONSTRAINT", SHAPES_RESULT | NAMES_PLACES},
    {"PIP_NO_INDEX", SHAPES_RESULT},
    {"PIP_ONLY_BINARY", SHAPES_RESULT},
    {"PIP_NO_BINARY", SHAPES_RESULT},
    {"PIP_PREFER_BINARY", SHAPES_RESULT},
    {"PIP_PRE", SHAPES_RESULT},
    {"PIP_CERT", NAMES_PLACES},
    {"PIP_CLIENT_CERT", NAMES_PLACES},
    {"PIP_TRUSTED_HOST"},
    {"PIP_PROXY"},
    {"PIP_TIMEOUT"},
    {"PIP_DEFAULT_TIMEOUT"},
    {"PIP_RETRIES"},
    /* Not pip's own, but they say whom the machine trusts. */
    {"SSL_CERT_FILE", NAMES_PLACES},
    {"SSL_CERT_DIR", NAMES_PLACES},
    {"REQUESTS_CA_BUNDLE", NAMES_PLACES},
    {"CURL_CA_BUNDLE", NAMES_PLACES},
};

static const char *const proxy_names[] = {"http_proxy", "https_proxy", "no_proxy",
                                          "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};

static const char *variable_of_key(struct arena *arena, struct slice key)
{
    char *name = (char *)word_format(arena, "PIP_%.*s", (int)key.size, key.data);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

/* An INI file, where a key ends at = or :, and indented lines go on with its value. */
static void read_section(struct arena *arena, struct slice rest, const char *section,
                         struct words *all)
{
    const char *name = NULL;
    for (bool is_inside = false; rest.size;) {
        struct slice raw = slice_take_until(&rest, '\n'), line = slice_trim(raw);
        if (!line.size || line.data[0] == '#' || line.data[0] == ';')
            continue;
        const char *text = arena_copy(arena, line).data;
        size_t key_size = strcspn(text, "=:");
        if (name && line.data != raw.data) {
            variables_set(arena, all, name,
                          word_format(arena, "%s %s", variables_get(all, name), text));
        } else if (*text == '[') {
            is_inside = strcmp(text, section) == 0;
            name = NULL;
        } else if (is_inside && text[key_size]) {
            name = variable_of_key(arena, slice_trim((struct slice){text, key_size}));
            variables_set(arena, all, name, text + key_size + 1);
        }
    }
}

static void read_files(struct arena *arena, struct words *all)
{
    const char *home = getenv("HOME"), *config = getenv("XDG_CONFIG_HOME"),
               *chosen = getenv("PIP_CONFIG_FILE");
    if (chosen && strcmp(chosen, "/dev/null") == 0) {
        variables_set(arena, all, "PIP_CONFIG_FILE", chosen);
        return;
    }
    struct words files = {0};
    WORDS_ADD(arena, &files, "/etc/xdg/pip/pip.conf", "/etc/pip.conf");
    if (chosen && file_exists(chosen))
        words_add(arena, &files, chosen);
    else if (home)
        WORDS_ADD(arena, &files, word_format(arena, "%s/.pip/pip.conf", home),
                  config && *config ? word_format(arena, "%s/pip/pip.conf", config)
                                    : word_format(arena, "%s/.config/pip/pip.conf", home));
    const char *sections[] = {"[global]", "[install]"};
    for (size_t i = 0; i < COUNT_OF(sections) * files.count; i++) {
        struct buf text = BUF_WITH_LIMIT(64 * KIB);
        struct err ignored;
        if (file_read(files.items[i % files.count], &text, &ignored))
            read_section(arena, buf_slice(&text), sections[i / files.count], all);
        buf_fini(&text);
    }
}

/* pip splits the variable at spaces, so a folder goes as a URL. */
static const char *link_of(struct arena *arena, const char *place)
{
    if (*place != '/')
        return place;
    struct buf url = BUF_WITH_LIMIT(4 * PATH_MAX);
    url_encode(&url, slice_of(place), "/");
    const char *link = word_format(arena, "file://%s", buf_string(&url));
    buf_fini(&url);
    return link;
}

static void apply_config(struct arena *arena, const struct python_config *config, struct words *all)
{
    if (config->index_url) {
        variables_set(arena, all, "PIP_INDEX_URL", config->index_url);
        variables_set(arena, all, "PIP_NO_INDEX", "0");
    }
    if (config->no_index)
        variables_set(arena, all, "PIP_NO_INDEX", "1");
    struct words links = {0};
    for (size_t i = 0; i < json_array_size(config->find_links); i++)
        words_add(arena, &links,
                  link_of(arena, json_string_value(json_array_get(config->find_links, i))));
    if (config->find_links)
        variables_set(arena, all, "PIP_FIND_LINKS", words_join(arena, &links, " "));
}

static void note_places(struct arena *arena, struct slice rest, struct pip_settings *pip)
{
    while (rest.size) {
        struct slice place = slice_take_until(&rest, ' ');
        if (slice_take_prefix(&place, SLICE("https://")) ||
            slice_take_prefix(&place, SLICE("http://"))) {
            const char *authority = arena_copy(arena, slice_take_until(&place, '/')).data,
                       *at = strrchr(authority, '@');
            struct slice host = slice_of(at ? at + 1 : authority);
            words_add(arena, &pip->hosts, arena_copy(arena, slice_take_until(&host, ':')).data);
            continue;
        }
        const char *path = slice_take_prefix(&place, SLICE("file://"))
                               ? url_decode(arena, place)
                               : arena_copy(arena, place).data;
        if (path && *path == '/')
            words_add(arena, &pip->paths, path);
    }
}

struct pip_settings pip_settings_gather(struct arena *arena, const struct python_config *config)
{
    struct words all = {0};
    read_files(arena, &all);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (getenv(settings[i].name))
            variables_set(arena, &all, settings[i].name, getenv(settings[i].name));
    apply_config(arena, config, &all);

    struct pip_settings pip = {0};
    for (const struct setting *s = settings; s < settings + COUNT_OF(settings); s++) {
        const char *found = variables_get(&all, s->name);
        const char *value = arena_copy(arena, slice_trim(slice_of(found ? found : ""))).data;
        if (!*value)
            continue;
        variables_set(arena, &pip.variables, s->name, value);
        if (s->traits & SHAPES_RESULT)
            variables_set(arena, &pip.identity, s->name, value);
        if (s->traits & NAMES_PLACES)
            note_places(arena, slice_of(value), &pip);
    }
    if (variables_get(&all, "PIP_CONFIG_FILE"))
        variables_set(arena, &pip.variables, "PIP_CONFIG_FILE", "/dev/null");
    for (size_t i = 0; i < COUNT_OF(proxy_names); i++)
        if (getenv(proxy_names[i]))
            variables_set(arena, &pip.proxies, proxy_names[i], getenv(proxy_names[i]));
    return pip;
}
