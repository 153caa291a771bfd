/* AWS's config and credentials files. */
#include <assert.h>

#include "storage/s3/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err;
    json_t *sections = json_object();
    if (!aws_profile_parse((struct slice){(const char *)data, size}, size % 2, sections, &err))
        assert(err.code == ERR_INVALID_ARGUMENT);
    json_decref(sections);
    return 0;
}
