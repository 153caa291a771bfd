#include "platform/control/pool/options.h"

#include <ctype.h>

#include "base/fields.h"
#include "base/text.h"
#include "platform/control/job_checks.h"

#define MAX_MODULES 64
#define MAX_PREFIXES 32
#define MAX_TEXT_BYTES 1024

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static const struct field fields[] = {
    {"images", FIELD_TEXTS, offsetof(struct pool_options, images)},
    {"preload", FIELD_TEXTS, offsetof(struct pool_options, preload)},
    {"standbys", FIELD_COUNT, offsetof(struct pool_options, standbys)},
    {"data", FIELD_TEXTS, offsetof(struct pool_options, data)},
    {0},
};

static bool read_options(const json_t *object, struct pool_options *o, struct err *err)
{
    *o = (struct pool_options){.standbys = 1};
    return fields_read(object, fields, o, err);
}

struct pool_options pool_options_of(const json_t *stored)
{
    struct pool_options o;
    struct err ignored;
    return read_options(stored, &o, &ignored) ? o : (struct pool_options){0};
}

struct checker {
    const struct yard *yard;
    struct txn *txn;
    const struct project *project;
};

static bool check_image(const struct checker *c, const char *image, struct err *err)
{
    struct executor *e = c->yard->site.executor;
    return e->check(e, &(struct replica_plan){"pull", image, .only_pulls = true}, err);
}

static bool check_module(const struct checker *c, const char *module, struct err *err)
{
    bool is_name = true, is_first = true; /* of a part between dots */
    for (const unsigned char *at = (const unsigned char *)module; *at; is_first = *at++ == '.')
        is_name &= isalpha(*at) || *at == '_' || (!is_first && (isdigit(*at) || *at == '.'));
    return (is_name && !is_first) ||
           invalid(err, "\"%s\" is not a module as `import` names one, such as sklearn.ensemble",
                   text_shown(slice_of(module)).text);
}

static bool check_prefix(const struct checker *c, const char *uri, struct err *err)
{
    if (strchr(uri, '*'))
        return invalid(err, "give what the objects' names start with, and no pattern");
    return job_check_uri(c->txn, c->project, uri, false, err);
}

static bool check_list(const struct checker *c, const char *name, const json_t *list, size_t most,
                       bool (*check)(const struct checker *, const char *, struct err *),
                       struct err *err)
{
    if (json_array_size(list) > most)
        return invalid(err, "%s may list at most %zu", name, most);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct slice text = json_slice(json_array_get(list, i));
        bool ok = (text.size && text.size <= MAX_TEXT_BYTES && strlen(text.data) == text.size) ||
                  invalid(err, "it must have from 1 to %d bytes, and no NUL", MAX_TEXT_BYTES);
        for (size_t before = 0; ok && before < i; before++)
            ok = !slice_equal(text, json_slice(json_array_get(list, before))) ||
                 invalid(err, "\"%s\" is listed twice", text_shown(text).text);
        if (!ok || !check(c, text.data, err))
            return err_wrap(err, "%s[%zu]", name, i);
    }
    return true;
}

static bool check_changes(const struct checker *c, const json_t *changes, struct err *err)
{
    struct pool_options o;
    return read_options(changes, &o, err) &&
           check_list(c, "images", o.images, POOL_MAX_IMAGES, check_image, err) &&
           check_list(c, "preload", o.preload, MAX_MODULES, check_module, err) &&
           check_list(c, "data", o.data, MAX_PREFIXES, check_prefix, err) &&
           (o.standbys <= POOL_MAX_STANDBYS ||
            invalid(err, "standbys must be from 0 to %d", POOL_MAX_STANDBYS));
}

json_t *pool_options_merge(const struct yard *yard, struct txn *t, const struct project *project,
                           const json_t *stored, const json_t *changes, struct err *err)
{
    if (!check_changes(&(struct checker){yard, t, project}, changes, err)) {
        err_prefix(err, "options");
        return NULL;
    }
    json_t *merged = stored ? json_deep_copy(stored) : json_object(), *value;
    const char *name;
    json_object_foreach((json_t *)changes, name, value) {
        if (json_is_null(value))
            json_object_del(merged, name);
        else
            json_object_set(merged, name, value);
    }
    return merged;
}
