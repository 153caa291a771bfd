/* A name that is accepted is plain text that reads back the same, and a description has an id. */
#include <assert.h>
#include <stdint.h>

#include "runner/image.h"
#include "runner/reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct arena arena = {0};
    struct reference name, again;
    struct image image;
    struct err err;
    if (reference_parse(&arena, text, &name, &err)) {
        assert(*name.whole != '-' && !strpbrk(name.whole, " \n\"'=,\\"));
        bool parsed = reference_parse(&arena, slice_of(name.whole), &again, &err);
        assert(parsed && strcmp(name.whole, again.whole) == 0);
    }
    if (image_parse(&arena, text, &image, &err)) {
        assert(reference_is_digest(slice_of(image.id)));
        image_digest_in(&arena, &image, "docker.io/library/a");
    }
    arena_fini(&arena);
    return 0;
}
