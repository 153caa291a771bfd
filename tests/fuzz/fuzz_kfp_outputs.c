/* What a KFP step leaves: a parameter's file of each type, and its executor output. */
#include <assert.h>

#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/outputs.h"
#include "platform/control/kfp/step/value.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever is read, is read again as itself from the next step's command line. */
static void read_as(struct slice text, const char *type)
{
    struct err err;
    json_t *value = value_parse(text, type, &err);
    if (!value)
        return;
    struct buf spelt = BUF_WITH_LIMIT(MIB);
    value_add_text(&spelt, value);
    json_t *again = value_parse(buf_slice(&spelt), type, &err);
    assert(json_equal(value, again));
    json_decref(again);
    json_decref(value);
    buf_fini(&spelt);
}

static bool read_report(void *text, const char *name, struct buf *out, struct err *err)
{
    buf_add(out, strcmp(name, EXECUTOR_OUTPUT_FILE) == 0 ? *(struct slice *)text : SLICE("[]"));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const types[] = {"STRING",  "NUMBER_INTEGER", "NUMBER_DOUBLE",
                                        "BOOLEAN", "LIST",           "STRUCT"};
    struct slice text = {(const char *)data, size};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        read_as(text, types[i]);

    json_t *component =
        json_pack("{s{s{s{ss}} s{s{} s{sb}}}}", "outputDefinitions", "parameters", "p",
                  "parameterType", "LIST", "artifacts", "a", "l", "isArtifactList", 1);
    json_t *input = executor_input_new(component, NULL, "gs://b/out", "store");
    struct err err;
    json_t *outputs = outputs_gather(component, json_object_get(input, "outputs"),
                                     &(struct output_files){read_report, &text}, &err);
    const json_t *one =
        json_array_get(json_object_get(json_object_get(outputs, "artifacts"), "a"), 0);
    assert(!outputs ||
           (*json_get_string(one, "uri") && json_is_object(json_object_get(one, "metadata"))));
    json_decref(outputs);
    json_decref(input);
    json_decref(component);
    return 0;
}
