#include "cli/model_client.h"

static json_t *get_version(struct remote *r, const json_t *model, const char *tag, struct err *err)
{
    json_t *version = remote_ask(r, "GET", NULL, err, "/v1/%s@%s", json_get_string(model, "name"),
                                 remote_escape(r, tag));
    json_object_set(version, "name", json_object_get(model, "name"));
    return version;
}

/* A display name may have an @ of its own, so the whole word is the second try. */
json_t *model_client_get(struct remote *r, const char *word, struct err *err)
{
    const char *at = strrchr(word, '@');
    const char *head = at ? arena_copy(&r->arena, slice_between(word, at)).data : word;
    json_t *model = resource_client_find(r, "models", "model", head, err);
    if (!at)
        return model;
    json_t *version = model ? get_version(r, model, at + 1, err) : NULL;
    json_decref(model);
    struct err ignored;
    return version || err->code != ERR_NOT_FOUND
               ? version
               : resource_client_find(r, "models", "model", word, &ignored);
}

bool model_word_has_version(const char *word, const json_t *model)
{
    return strchr(word, '@') && strcmp(word, json_get_string(model, "displayName")) != 0;
}
