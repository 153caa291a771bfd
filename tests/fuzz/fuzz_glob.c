/* The input is a glob, a line feed and a name. Where the two languages agree, so must fnmatch. */
#include <assert.h>
#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"
#include "platform/bucket/glob.h"
#include "platform/bucket/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare_with_fnmatch(struct slice pattern, struct slice name, bool matches)
{
    char *pattern_text = strndup(pattern.data, pattern.size);
    char *name_text = strndup(name.data, name.size);
    bool is_comparable = strlen(pattern_text) == pattern.size && pattern.size <= 16 &&
                         text_is_ascii(name) && !strpbrk(pattern_text, "[{\\") &&
                         !strstr(pattern_text, "**");
    assert(!is_comparable || matches == (fnmatch(pattern_text, name_text, FNM_PATHNAME) == 0));
    free(pattern_text);
    free(name_text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice name = {(const char *)data, size}, pattern = slice_take_until(&name, '\n');
    struct err err;
    if (!glob_check(pattern, &err) || !object_name_is_valid(name))
        return 0;
    bool matches = glob_matches(pattern, name);
    assert(!matches || slice_starts_with(name, glob_literal_prefix(pattern)));
    compare_with_fnmatch(pattern, name, matches);
    return 0;
}
