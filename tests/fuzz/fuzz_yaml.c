/* YAML, and then the reading of what it gives into a struct. */
#include <assert.h>
#include <stdint.h>

#include "base/fields.h"
#include "platform/site/yaml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct sample {
    const char *text;
    bool flag;
    uint64_t count;
    json_t *texts, *map;
};

static const struct field fields[] = {
    {"text", FIELD_TEXT, offsetof(struct sample, text), true},
    {"flag", FIELD_SWITCH, offsetof(struct sample, flag)},
    {"count", FIELD_COUNT, offsetof(struct sample, count)},
    {"texts", FIELD_TEXTS, offsetof(struct sample, texts)},
    {"map", FIELD_MAP, offsetof(struct sample, map)},
    {0},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err = {0};
    struct sample sample = {0};
    json_t *document = yaml_parse((struct slice){(const char *)data, size}, YAML_TYPED, &err);
    bool ok = document && fields_read(document, fields, &sample, &err);
    assert(ok ? sample.text != NULL : err.code == ERR_INVALID_ARGUMENT);
    json_decref(document);
    json_decref(yaml_parse((struct slice){(const char *)data, size}, YAML_DUMPED, &err));
    return 0;
}
