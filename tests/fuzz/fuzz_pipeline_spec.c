/* A compiled pipeline. In one that is accepted, each task comes after those that it waits for. */
#include <assert.h>
#include <stdint.h>

#include "platform/control/kfp/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_dag(const struct kfp_component *dag)
{
    for (uint32_t i = 0; i < dag->task_names.count; i++) {
        const struct kfp_plan *task = dag->order[i];
        assert(task->component && kfp_component_task(dag, task->name) == task);
        size_t earlier = 0;
        for (const struct kfp_link *link = task->upstream; link; link = link->next)
            for (uint32_t j = 0; j < i; j++)
                earlier += dag->order[j] == link->task;
        assert(earlier == task->upstream_count);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err;
    json_t *json = json_loadb((const char *)data, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    struct kfp_spec *spec = kfp_spec_parse(json, &err);
    json_decref(json);
    for (uint32_t i = 0; spec && i < spec->component_names.count; i++)
        check_dag(&spec->components[i]);
    kfp_spec_free(spec);
    return 0;
}
