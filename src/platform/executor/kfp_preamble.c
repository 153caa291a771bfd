#include "platform/executor/kfp_preamble.h"

#include "runner/plan.h"

#define OPENING                                                                                    \
    "\nif ! [ -x \"$(command -v pip)\" ]; then\n"                                                  \
    "    python3 -m ensurepip || python3 -m ensurepip --user || apt-get install python3-pip\n"     \
    "fi\n\nPIP_DISABLE_PIP_VERSION_CHECK=1 "
#define ENDING "\"$0\" \"$@\"\n"
#define BACKPORT                                                                                   \
    "typing-extensions>=3.7.4,<5; python_version<\"3.9\"" /* which kfp adds to itself */

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_CHARACTERS ALPHANUMERIC "._-[],"

static bool take_word(struct slice *rest, const char *word)
{
    while (slice_take_prefix(rest, SLICE(" ")))
        continue;
    return slice_take_prefix(rest, slice_of(word));
}

static bool is_kfps_own(const char *word)
{
    return strcmp(word, "--no-deps") == 0 || strcmp(word, BACKPORT) == 0;
}

/* NAME, perhaps with extras and a range of versions. */
static bool is_from_index(const char *word)
{
    return strspn(word, ALPHANUMERIC) && !word[strspn(word, NAME_CHARACTERS "<>=!~*+ ")];
}

static bool is_pinned(const char *word)
{
    const char *version = word + strspn(word, NAME_CHARACTERS);
    return strncmp(version, "==", 2) == 0 && version[2] &&
           !version[2 + strspn(version + 2, ALPHANUMERIC ".+!")];
}

/* One call of pip, with the && after it. */
static bool take_install(struct arena *arena, struct slice *rest, struct kfp_preamble *preamble,
                         size_t *count)
{
    if (!take_word(rest, "python3 -m pip install --quiet ") ||
        !take_word(rest, "--no-warn-script-location"))
        return false;
    struct words operands = {0};
    bool is_exact = true;
    while (slice_starts_with(*rest, SLICE(" ")) && take_word(rest, "'")) {
        const char *word = arena_copy(arena, slice_take_until(rest, '\'')).data;
        if (++*count > KFP_PREAMBLE_MAX_PACKAGES || (!is_kfps_own(word) && !is_from_index(word)))
            return false;
        is_exact &= is_kfps_own(word) || is_pinned(word);
        words_add(arena, &operands, word);
    }
    if (is_exact) {
        words_add_each(arena, &preamble->pinned, operands.items);
        words_add(arena, &preamble->pinned, INSTALL_END);
    }
    preamble->is_all_pinned &= is_exact;
    return operands.count && take_word(rest, "&&");
}

bool kfp_preamble_parse(struct arena *arena, struct slice script, struct kfp_preamble *preamble)
{
    *preamble = (struct kfp_preamble){.is_all_pinned = true};
    if (!slice_take_prefix(&script, SLICE(OPENING)) || memchr(script.data, 0, script.size))
        return false;
    size_t count = 0;
    while (!take_word(&script, ENDING))
        if (!take_install(arena, &script, preamble, &count))
            return false;
    return script.size == 0;
}
