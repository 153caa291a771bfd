#include "platform/control/kfp/step/recipe.h"

#include "base/text.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/value.h"

#define SHOWN_BYTES 100
#define NAMED_CHANGES 5

/* Protobuf keeps no order among a dictionary's keys, so that must not count. */
static struct fingerprint fingerprint_of_json(const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    struct fingerprint print = fingerprint_of(slice_of(text ? text : ""));
    free(text);
    return print;
}

static void put_hidden(json_t *recipe, const char *phrase, const char *name, const json_t *value)
{
    json_t *key = json_sprintf("%s%s", phrase, name);
    if (value)
        json_object_set_new(recipe, json_string_value(key),
                            json_sprintf("#%s", fingerprint_of_json(value).text));
    json_decref(key);
}

static void put(json_t *recipe, const char *phrase, const char *name, const json_t *value)
{
    struct buf text = BUF_WITH_LIMIT(SHOWN_BYTES);
    json_t *key = json_sprintf("%s%s", phrase, name);
    value_add_json(&text, value);
    if (text.failed || json_is_object(value) || json_is_array(value) || !value)
        put_hidden(recipe, phrase, name, value);
    else
        json_object_set_new(recipe, json_string_value(key), json_of_slice(buf_slice(&text)));
    json_decref(key);
    buf_fini(&text);
}

/* The command line goes in as it is written, since once filled it names the step's own folder. */
static void put_component(json_t *recipe, const struct step *s, const json_t *pool)
{
    const json_t *container = json_object_get(s->executor, "container");
    const json_t *machine = json_object_get(pool, "machineSpec");
    put(recipe, "the image", "",
        json_object_get(json_object_get(pool, "containerSpec"), "imageUri"));
    put_hidden(recipe, "the command or source code", "", json_object_get(container, "command"));
    put_hidden(recipe, "the list of arguments", "", json_object_get(container, "args"));
    put_hidden(recipe, "the definition of the outputs", "",
               json_object_get(s->component, "outputDefinitions"));
    put(recipe, "the task's own cache key", "", json_object_get(s->plan, "cacheKey"));
    put(recipe, "the service account", "", json_object_get(s->facts, "pipeline_service_account"));
    put(recipe, "the accelerator", "", json_object_get(machine, "acceleratorType"));
    put(recipe, "the count of accelerators", "", json_object_get(machine, "acceleratorCount"));
    const json_t *env = json_object_get(container, "env");
    for (size_t i = 0; i < json_array_size(env); i++) {
        const json_t *entry = json_array_get(env, i);
        put_hidden(recipe, "the variable ", json_get_string(entry, "name"), entry);
    }
}

/* An artifact with no files has only its address to go by. */
static bool put_artifacts(json_t *recipe, const struct content_reader *reader, const char *name,
                          const json_t *list, json_t *given, struct err *err)
{
    json_t *contents = json_array(), *facts = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const json_t *artifact = json_array_get(list, i);
        const char *uri = json_get_string(artifact, "uri");
        const json_t *metadata = json_object_get(artifact, "metadata");
        struct fingerprint print;
        ok = content_read(reader, uri, &print, err);
        json_object_set_new(given, uri, json_string(print.text));
        json_array_append_new(contents, json_string(*print.text ? print.text : uri));
        json_array_append_new(facts, json_pack("[so]", json_get_string(artifact, "schemaTitle"),
                                               metadata ? value_tidy(metadata) : json_object()));
    }
    put_hidden(recipe, "the content of the input ", name, contents);
    put_hidden(recipe, "the metadata of the input ", name, facts);
    json_decref(contents);
    json_decref(facts);
    return ok || err_wrap(err, "the input %s", text_shown(slice_of(name)).text);
}

json_t *recipe_new(const struct content_reader *reader, const struct step *s,
                   const struct recipe_parts *parts, json_t *given, struct err *err)
{
    json_t *recipe = json_object(), *member;
    const json_t *values = json_object_get(parts->inputs, "parameters");
    const char *name;
    put_component(recipe, s, parts->pool);
    json_object_foreach(component_defines(s->component, "inputDefinitions", "parameters"), name,
                        member)
        put(recipe, "the parameter ", name, json_object_get(values, name));
    json_object_foreach((json_t *)parts->used, name, member)
        put(recipe, "the placeholder ", name, member);
    json_object_foreach(json_object_get(parts->inputs, "artifacts"), name, member) {
        if (!put_artifacts(recipe, reader, name, member, given, err)) {
            json_decref(recipe);
            return NULL;
        }
    }
    return recipe;
}

struct fingerprint recipe_digest(const json_t *recipe)
{
    return fingerprint_of_json(recipe);
}

static void add_change(struct buf *out, size_t *count, const char *phrase, const char *before,
                       const char *now)
{
    if (strcmp(before, now) == 0 || ++*count > NAMED_CHANGES)
        return;
    buf_printf(out, "%s%s %s", *count > 1 ? "; " : "", text_shown(slice_of(phrase)).text,
               !*before ? "is new"
               : !*now  ? "is gone"
                        : "changed");
    if (*before && *now && *before != '#' && *now != '#')
        buf_printf(out, " from %s to %s", before, now);
}

void recipe_add_changes(struct buf *out, const json_t *before, const json_t *now)
{
    size_t count = 0;
    const char *phrase;
    json_t *value;
    json_object_foreach((json_t *)now, phrase, value)
        add_change(out, &count, phrase, json_get_string(before, phrase), json_slice(value).data);
    json_object_foreach((json_t *)before, phrase, value)
        if (!json_object_get(now, phrase))
            add_change(out, &count, phrase, json_slice(value).data, "");
    if (count > NAMED_CHANGES)
        buf_printf(out, "; and %zu more", count - NAMED_CHANGES);
}
