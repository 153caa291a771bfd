#include "platform/control/training/draft.h"

#include <stdarg.h>

json_t *draft_add_step(struct plan_draft *d, const char *step, json_t *spec)
{
    json_t *added = json_pack("{ss so}", "step", step, "jobSpec", spec);
    json_array_append_new(json_object_get(d->plan, "steps"), added);
    return added;
}

json_t *draft_own_job(const char *machine_type, json_t *args)
{
    return json_pack("{s[{s{ss} ss s{ss so}}]}", "workerPoolSpecs", "machineSpec", "machineType",
                     machine_type, "replicaCount", "1", "containerSpec", "imageUri", "trainyard",
                     "args", args);
}

json_t *draft_word(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_t *plain = json_vsprintf(format, args);
    va_end(args);

    struct buf escaped = BUF_WITH_LIMIT(GIB);
    struct slice text = json_slice(plain);
    for (size_t i = 0; i < text.size; i++)
        buf_add(&escaped, text.data[i] == '$' ? SLICE("$$") : (struct slice){text.data + i, 1});
    json_t *word = json_of_slice(buf_slice(&escaped));
    buf_fini(&escaped);
    json_decref(plain);
    return word;
}
