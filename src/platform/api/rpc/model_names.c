#include "platform/api/rpc/model_names.h"

#include "base/text.h"

#define MODEL_PARTS 6 /* projects/P/locations/L/models/M */

static size_t model_end(const char *text)
{
    size_t size = 0;
    for (int slashes = 0; text[size] && text[size] != '@'; size++)
        if (text[size] == '/' && ++slashes == MODEL_PARTS)
            break;
    return size;
}

bool model_name_allow(struct rpc *rpc, const char *text, const char *pattern, enum reach reach,
                      struct model_name *name, struct err *err)
{
    struct call *call = rpc->call;
    const char *end = text + model_end(text), *below = end + strcspn(end, "/");
    struct slice tag = slice_between(end, below);
    if (slice_take_prefix(&tag, SLICE("@")) && !slice_equal(tag, SLICE("-")) &&
        !name_check_id(tag, err))
        return err_wrap(err, "the version in \"%s\"", text_shown(slice_of(text)).text);

    struct name whole;
    if (!name_allow(rpc, call_format(call, "%.*s%s", (int)(end - text), text, below),
                    call_format(call, "models/*%s%s", *pattern ? "/" : "", pattern), reach, &whole,
                    err))
        return false;
    struct name location = name_of_location(call, &whole);
    const char *id = path_name(call_format(call, "%.*s", (int)model_end(whole.text), whole.text));
    *name =
        (struct model_name){name_of_child(call, &location, "models", id),
                            slice_equal(tag, SLICE("-")) ? "" : arena_copy(call->arena, tag).data,
                            whole.text + model_end(whole.text)};
    call->resource = call_format(call, "%s%s%s%s", name->model.text, *name->tag ? "@" : "",
                                 name->tag, name->below);
    return true;
}

bool model_name_fetch(struct call *call, struct txn *t, const struct model_name *name,
                      struct model_version *version, struct err *err)
{
    *version = (struct model_version){0};
    json_t *model = name_fetch(call, t, &name->model, err);
    bool ok = model && registry_find(call->platform->registry, t,
                                     call_format(call, "%s%s%s", json_get_string(model, "name"),
                                                 *name->tag ? "@" : "", name->tag),
                                     version, err);
    json_decref(model);
    return ok;
}
