#include "runner/reference.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz" DIGITS
#define ANY_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER
#define NAME_MAX_BYTES 255
#define TAG_MAX_BYTES 128
#define DIGEST_DIGITS 64

static bool is_made_of(struct slice text, const char *characters)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] || !strchr(characters, text.data[i]))
            return false;
    return text.size;
}

static bool is_part(struct slice text, const char *ends, const char *inside)
{
    return is_made_of(text, inside) && strchr(ends, text.data[0]) &&
           strchr(ends, text.data[text.size - 1]);
}

bool reference_is_digest(struct slice text)
{
    return slice_take_prefix(&text, SLICE("sha256:")) && text.size == DIGEST_DIGITS &&
           is_made_of(text, DIGITS "abcdef");
}

/* Cuts off what follows the last colon, unless that is inside a path or an IPv6 address. */
static bool take_colon_suffix(struct slice *text, struct slice *suffix)
{
    for (size_t i = text->size; i > 0 && !strchr("/]", text->data[i - 1]); i--) {
        if (text->data[i - 1] == ':') {
            *suffix = slice_from(*text, i);
            text->size = i - 1;
            return true;
        }
    }
    return false;
}

static bool is_registry(struct slice host)
{
    struct slice port;
    if (take_colon_suffix(&host, &port) && !is_made_of(port, DIGITS))
        return false;
    if (slice_take_prefix(&host, SLICE("[")))
        return slice_take_suffix(&host, SLICE("]")) && is_made_of(host, DIGITS "abcdefABCDEF:");
    return is_part(host, ANY_CASE, ANY_CASE ".-");
}

static bool is_path(struct slice path)
{
    bool ok = path.size && !slice_ends_with(path, SLICE("/"));
    while (ok && path.size)
        ok = is_part(slice_take_until(&path, '/'), LOWER, LOWER "._-");
    return ok;
}

static struct slice take_registry(struct slice *name)
{
    struct slice rest = *name, first = slice_take_until(&rest, '/');
    if (!rest.size || (is_made_of(first, ANY_CASE "_-") && !slice_equal(first, SLICE("localhost"))))
        return SLICE(DOCKER_HUB);
    *name = rest;
    return slice_equal(first, SLICE("index." DOCKER_HUB)) ? SLICE(DOCKER_HUB) : first;
}

bool reference_parse(struct arena *arena, struct slice text, struct reference *out, struct err *err)
{
    struct slice digest = text, name = slice_take_until(&digest, '@'), tag = SLICE("latest");
    bool has_digest = name.size < text.size;
    if (has_digest && !reference_is_digest(digest))
        return err_set(err, ERR_INVALID_ARGUMENT, "its digest must be sha256: and 64 hex digits");
    if (take_colon_suffix(&name, &tag) &&
        (tag.size > TAG_MAX_BYTES || !is_made_of(tag, ANY_CASE "_.-") || strchr(".-", *tag.data)))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "its tag must be up to %d letters, digits and _.-", TAG_MAX_BYTES);
    struct slice registry = take_registry(&name);
    bool is_official =
        slice_equal(registry, SLICE(DOCKER_HUB)) && name.size && !memchr(name.data, '/', name.size);
    const char *joint = is_official ? "/library/" : "/";
    if (registry.size + strlen(joint) + name.size > NAME_MAX_BYTES || !is_registry(registry) ||
        !is_path(name))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "it must be [HOST[:PORT]/]PATH[:TAG][@DIGEST], where the path is lower-case "
                       "letters, digits and ._-/, with %d characters at most before the tag",
                       NAME_MAX_BYTES);
    out->registry = arena_copy(arena, registry).data;
    out->repository =
        word_format(arena, "%s%s%.*s", out->registry, joint, (int)name.size, name.data);
    out->digest = has_digest ? arena_copy(arena, digest).data : NULL;
    out->whole = has_digest
                     ? word_format(arena, "%s@%s", out->repository, out->digest)
                     : word_format(arena, "%s:%.*s", out->repository, (int)tag.size, tag.data);
    return true;
}
