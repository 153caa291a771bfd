#include "runner/image.h"

#include "runner/reference.h"

static int digit_of(char c)
{
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* NULL if it is not hex, or holds a NUL. */
static const char *decode(struct arena *arena, struct slice hex)
{
    char *text = arena_alloc(arena, hex.size / 2 + 1);
    for (size_t i = 0; i < hex.size / 2; i++) {
        int high = digit_of(hex.data[2 * i]), low = digit_of(hex.data[2 * i + 1]);
        if (high < 0 || low < 0 || high + low == 0)
            return NULL;
        text[i] = (char)(16 * high + low);
    }
    text[hex.size / 2] = '\0';
    return hex.size % 2 ? NULL : text;
}

static bool take_word(struct arena *arena, struct slice word, struct image *image)
{
    const char *value = word.size ? decode(arena, slice_from(word, 1)) : NULL;
    if (!value)
        return false;
    switch (*word.data) {
    case 'i': /* podman leaves the algorithm out */
        image->id = strchr(value, ':') ? value : word_format(arena, "sha256:%s", value);
        return true;
    case 'u':
        image->user = value;
        return true;
    case 'w':
        image->workdir = value;
        return true;
    case 'd':
        words_add(arena, &image->names, value);
        return true;
    case 'e':
        words_add(arena, &image->entrypoint, value);
        return true;
    case 'c':
        words_add(arena, &image->cmd, value);
        return true;
    case 'v':
        words_add(arena, &image->env, value);
        return true;
    default:
        return false;
    }
}

bool image_parse(struct arena *arena, struct slice output, struct image *image, struct err *err)
{
    *image = (struct image){"", "", ""};
    while (output.size) {
        struct slice line = slice_trim(slice_take_until(&output, '\n'));
        if (!slice_take_prefix(&line, SLICE(IMAGE_MARK " ")))
            continue;
        bool ok = true;
        while (ok && line.size)
            ok = take_word(arena, slice_take_until(&line, ' '), image);
        if (ok && reference_is_digest(slice_of(image->id)))
            return true;
        break;
    }
    return err_set(err, ERR_DATA_LOSS, "the engine's description of the image cannot be read");
}

static void add_words(struct buf *out, char letter, const char *const *words)
{
    for (; words && *words; words++) {
        buf_printf(out, " %c", letter);
        for (const char *c = *words; *c; c++)
            buf_printf(out, "%02x", (unsigned char)*c);
    }
}

void image_format(const struct image *image, struct buf *out)
{
    buf_add(out, SLICE(IMAGE_MARK));
    add_words(out, 'i', (const char *[]){image->id, NULL});
    add_words(out, 'u', (const char *[]){image->user, NULL});
    add_words(out, 'w', (const char *[]){image->workdir, NULL});
    add_words(out, 'd', image->names.items);
    add_words(out, 'e', image->entrypoint.items);
    add_words(out, 'c', image->cmd.items);
    add_words(out, 'v', image->env.items);
}

const char *image_digest_in(struct arena *arena, const struct image *image, const char *repository)
{
    for (size_t i = 0; i < image->names.count; i++) {
        struct reference name;
        struct err ignored;
        if (reference_parse(arena, slice_of(image->names.items[i]), &name, &ignored) &&
            name.digest && strcmp(name.repository, repository) == 0)
            return name.digest;
    }
    return NULL;
}
