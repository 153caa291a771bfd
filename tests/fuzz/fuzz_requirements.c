/* Whatever a requirements file holds, the pins that are read from it read back as themselves. */
#include <assert.h>

#include "platform/registry/testimony.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *pins = requirements_pins((struct slice){(const char *)data, size}), *version;
    struct buf text = BUF_WITH_LIMIT(REQUIREMENTS_MAX_BYTES);
    const char *name;
    json_object_foreach(pins, name, version)
        buf_printf(&text, "%s==%s\n", name, json_string_value(version));
    json_t *again = requirements_pins(buf_slice(&text));
    assert(json_equal(pins, again));
    json_decref(again);
    json_decref(pins);
    buf_fini(&text);
    return 0;
}
