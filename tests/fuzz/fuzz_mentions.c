/* The search for paths in a job's command. Each line of the input is an argument. */
#include <assert.h>

#include "platform/control/lineage/mentions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *args = json_array(), *task = json_pack("{so}", "args", args);
    for (struct slice rest = {(const char *)data, size}; rest.size;)
        json_array_append_new(args, json_of_slice(slice_take_until(&rest, '\n')));
    struct mentions m = {0};
    mentions_gather(&m, task);
    for (size_t i = 0; i < m.count; i++) {
        struct slice uri = slice_of(m.items[i].uri);
        assert(slice_starts_with(uri, SLICE("gs://")) && !slice_ends_with(uri, SLICE("/")));
    }
    mentions_fini(&m);
    json_decref(task);
    return 0;
}
