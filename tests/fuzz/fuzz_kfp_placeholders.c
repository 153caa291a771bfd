/* A word of a KFP component's command line, which is also the value of one of its parameters. */
#include <assert.h>

#include "base/text.h"
#include "platform/control/expansion.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/placeholder.h"
#include "platform/executor/kfp_preamble.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A value with no placeholder in it reaches the program byte for byte. */
static void pass_through(const struct placeholder_scope *scope, struct slice text)
{
    struct err err;
    json_t *word = placeholder_fill_word(scope, SLICE("{{$.inputs.parameters['p']}}"), &err);
    struct buf out = BUF_WITH_LIMIT(MIB);
    expansion_apply(json_slice(word), scope->facts, &out);
    assert(memmem(text.data, text.size, "{{$", 3) || slice_equal(buf_slice(&out), text));
    buf_fini(&out);
    json_decref(word);
}

static void read_as_preamble(struct slice text)
{
    struct arena arena = {0};
    struct kfp_preamble preamble;
    if (kfp_preamble_parse(&arena, text, &preamble))
        for (size_t i = 0; i < preamble.pinned.count; i++)
            assert(*preamble.pinned.items[i] != '-' ||
                   strcmp(preamble.pinned.items[i], "--no-deps") == 0);
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    read_as_preamble(text);
    if (text_utf8_prefix(text) < size)
        return 0;
    json_t *definitions =
        json_pack("{s{s{} s{}} s{s{}}}", "parameters", "p", "l", "artifacts", "a");
    json_t *component =
        json_pack("{so sO}", "inputDefinitions", definitions, "outputDefinitions", definitions);
    json_t *words = json_pack("[s%]", text.data, size), *facts = json_pack("{ss}", "f", "$(f)");
    json_t *given =
        json_pack("{s{sO sO} s{s[{ss s{si}}]}}", "parameters", "p", json_array_get(words, 0), "l",
                  words, "artifacts", "a", "uri", "gs://b/a", "metadata", "k", 1);
    struct err err;
    json_t *inputs = inputs_settle(component, given, facts, &err);
    json_t *executor_input = executor_input_new(component, inputs, "gs://b/out", "store");
    const struct placeholder_scope scope = {facts, json_object_get(inputs, "parameters"),
                                            executor_input, definitions};
    json_t *filled = placeholder_fill_words(&scope, words, &err);
    assert(filled || (err.code == ERR_INVALID_ARGUMENT && *err.message));
    json_decref(placeholder_fill_value(&scope, words, true, &err));
    pass_through(&scope, text);
    json_t *const made[] = {component, words, facts, given, inputs, executor_input, filled};
    for (size_t i = 0; i < COUNT_OF(made); i++)
        json_decref(made[i]);
    return 0;
}
