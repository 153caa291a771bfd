#include "platform/router/taps.h"

#include "base/mem.h"

struct kept_sample {
    struct kept_sample *next;
    struct sample sample;
    char texts[];
};

static struct slice copy_to(char **room, struct slice text)
{
    struct slice copy = {*room, text.size};
    if (text.size)
        memcpy(*room, text.data, text.size);
    *room += text.size + 1;
    return copy;
}

void tap_keep(struct tap_state *tap, const struct sample *sample)
{
    struct slice model = slice_of(sample->model);
    size_t size =
        sizeof(struct kept_sample) + model.size + sample->request.size + sample->response.size + 3;
    if (size > TAP_MAX_BYTES - tap->size_bytes) {
        tap->dropped++;
        return;
    }
    struct kept_sample *kept = mem_new(1, size);
    char *room = kept->texts;
    kept->sample = *sample;
    kept->sample.model = copy_to(&room, model).data;
    kept->sample.request = copy_to(&room, sample->request);
    kept->sample.response = copy_to(&room, sample->response);
    kept->next = tap->newest;
    tap->newest = kept;
    tap->size_bytes += size;
}

void tap_empty(struct tap_state *tap, void (*visit)(void *context, const struct sample *sample),
               void *context)
{
    struct kept_sample *oldest = NULL, *kept;
    while ((kept = tap->newest)) {
        tap->newest = kept->next;
        kept->next = oldest;
        oldest = kept;
    }
    while ((kept = oldest)) {
        oldest = kept->next;
        if (visit)
            visit(context, &kept->sample);
        free(kept);
    }
    *tap = (struct tap_state){tap->fraction};
}
