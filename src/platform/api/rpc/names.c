#include "platform/api/rpc/names.h"

#include <inttypes.h>

#include "base/text.h"
#include "platform/db/resources.h"

#define MAX_PARTS 16

struct parts {
    struct slice items[MAX_PARTS];
    size_t count;
};

bool name_check_id(struct slice id, struct err *err)
{
    bool valid = id.size > 0 && id.size <= NAME_MAX_ID_BYTES && id.data[0] != '-';
    for (size_t i = 0; valid && i < id.size; i++) {
        char c = id.data[i];
        valid = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                c == '-' || c == '_';
    }
    return valid || err_set(err, ERR_INVALID_ARGUMENT,
                            "\"%s\" is not an id: use up to %d letters, digits, underscores and "
                            "dashes, and no dash first",
                            text_shown(id).text, NAME_MAX_ID_BYTES);
}

static bool split(const char *text, struct parts *parts)
{
    struct slice rest = slice_of(text);
    bool ends_in_slash = slice_ends_with(rest, SLICE("/"));
    for (parts->count = 0; rest.size && parts->count < MAX_PARTS;)
        parts->items[parts->count++] = slice_take_until(&rest, '/');
    return rest.size == 0 && !ends_in_slash;
}

/* Whether the parts start as the pattern does; if so, `*count` is how many it has. */
static bool starts_like(const struct parts *parts, const char *pattern, size_t *count)
{
    struct slice rest = slice_of(pattern);
    for (*count = 0; rest.size; ++*count) {
        struct slice wanted = slice_take_until(&rest, '/');
        if (*count == parts->count ||
            !(slice_equal(wanted, SLICE("*")) || slice_equal(wanted, parts->items[*count])))
            return false;
    }
    return true;
}

static bool read_parts(const char *text, const char *pattern, bool may_go_on, struct parts *parts,
                       struct err *err)
{
    size_t count;
    if (!split(text, parts) || !starts_like(parts, pattern, &count) ||
        (count < parts->count && !may_go_on))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a name like %s%s",
                       text_shown(slice_of(text)).text, pattern, may_go_on ? "/..." : "");
    for (size_t i = 0; i < parts->count; i++)
        if (!(i == 3 && slice_equal(parts->items[i], SLICE("-"))) &&
            !name_check_id(parts->items[i], err))
            return err_wrap(err, "the name \"%s\"", text_shown(slice_of(text)).text);
    return true;
}

bool name_allow(struct rpc *rpc, const char *text, const char *pattern, enum reach reach,
                struct name *name, struct err *err)
{
    struct call *call = rpc->call;
    const char *whole = call_format(call, "projects/*/locations/*%s%s",
                                    pattern && *pattern ? "/" : "", pattern ? pattern : "");
    struct parts parts = {0};
    if (!read_parts(text, whole, !pattern, &parts, err))
        return false;
    name->location = arena_copy(call->arena, parts.items[3]).data;
    name->below = parts.count > 4 ? parts.items[4].data : "";
    name->is_anywhere = strcmp(name->location, "-") == 0;
    if (name->is_anywhere && reach == ONE_REGION)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "only Get and List take \"-\" for every region; name one");
    if (!call_allow(call, parts.items[1], rpc->method->permission, text, err))
        return false;
    name->text =
        call_format(call, "projects/%" PRId64 "/%s", call->project.number, parts.items[2].data);
    call->resource = name->text;
    return true;
}

bool name_allow_project(struct rpc *rpc, const char *text, struct err *err)
{
    struct parts parts;
    return read_parts(text, "projects/*", false, &parts, err) &&
           call_allow(rpc->call, parts.items[1], rpc->method->permission, text, err);
}

const char *name_new_id(struct call *call)
{
    return call_format(call, "%s", resource_new_id().text);
}

struct name name_of_location(struct call *call, const struct name *name)
{
    const char *text = call_format(call, "projects/%" PRId64 "/locations/%s", call->project.number,
                                   name->location);
    return (struct name){text, name->location, "", name->is_anywhere};
}

struct name name_of_child(struct call *call, const struct name *parent, const char *collection,
                          const char *id)
{
    struct name child = *parent;
    child.text = call_format(call, "%s/%s/%s", parent->text, collection, id);
    child.below =
        call_format(call, "%s%s%s/%s", parent->below, *parent->below ? "/" : "", collection, id);
    return child;
}

const char *name_collection(struct call *call, const struct name *parent, const char *collection)
{
    return call_format(call, "projects/%" PRId64 "/locations/-/%s%s%s", call->project.number,
                       parent->below, *parent->below ? "/" : "", collection);
}

json_t *name_fetch(const struct call *call, struct txn *t, const struct name *name, struct err *err)
{
    return name->is_anywhere ? resource_get_anywhere(t, call->project.number, name->below, err)
                             : resource_get(t, name->text, err);
}
