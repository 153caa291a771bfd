#include "cli/accelerator_flag.h"

#include <stdlib.h>

#include "base/file.h"
#include "platform/executor/accelerators.h"

#define MOST_COUNT 1024

bool accelerator_flag_parse(void *field, const char *text, struct err *err)
{
    const char *colon = strchrnul(text, ':');
    struct path name = path_format("%.*s", (int)(colon - text), text);
    char *end = NULL;
    int64_t count = *colon ? strtoll(colon + 1, &end, 10) : 1;
    if (!accelerator_check_name(name.text, err))
        return false;
    if ((end && *end) || count < 1 || count > MOST_COUNT)
        return err_set(err, ERR_INVALID_ARGUMENT, "the count must be from 1 to %d", MOST_COUNT);
    *(struct accelerators *)field =
        (struct accelerators){accelerator_names[accelerator_kind(name.text)], count};
    return true;
}

json_t *machine_spec_new(const char *type, struct accelerators accelerators)
{
    json_t *spec = json_object();
    if (type)
        json_object_set_new(spec, "machineType", json_of_slice(slice_of(type)));
    if (accelerators.name)
        json_object_update_new(spec, json_pack("{ss sI}", "acceleratorType", accelerators.name,
                                               "acceleratorCount", (json_int_t)accelerators.count));
    return spec;
}
