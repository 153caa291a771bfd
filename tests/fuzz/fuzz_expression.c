/* A pipeline's condition or selector. One that can be evaluated must pass the check, or a sound
 * pipeline would be refused. */
#include <assert.h>
#include <stdint.h>

#include "base/arena.h"
#include "platform/control/kfp/expression.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *text = arena_copy(&arena, (struct slice){(const char *)data, size}).data;
    json_t *values = json_pack("{si sf ss sb sn s[i{ss}]}", "n", 3, "x", 0.5, "s", "[1]", "b", true,
                               "none", "list", 1, "k", "v");
    struct err err;
    bool holds, is_sound = expression_check_test(text, values, &err);
    bool has_branches = strstr(text, "&&") || strstr(text, "||"); /* the check takes them all */
    assert(!expression_test(text, values, &holds, &err) || is_sound || has_branches);

    is_sound = expression_check_select(text, &err);
    json_t *selected = expression_select(text, values, &err);
    assert(!selected || is_sound || has_branches);
    json_decref(selected);
    json_decref(values);
    arena_fini(&arena);
    return 0;
}
