/* An input is parsed as a file. It is then taken as a header, a newline and the data, and given the
 * length and the sealed metadata of a known file: only that file's tensors may then be accepted. */
#include <assert.h>
#include <stdlib.h>

#include "base/mem.h"
#include "engine/model/safetensors.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct document_format format = {"fuzz", 1};

static const struct stored_tensor known[] = {
    {"w", DTYPE_F32, 2, {2, 1}, "abcdefgh"},
    {"n", DTYPE_U32, 1, {1}, "ijkl"},
};

static json_t *known_metadata(void)
{
    static struct safetensors file;
    if (!file.header) {
        struct err err;
        struct path path = scratch_path("known");
        json_t *document = document_new(&format);
        if (!safetensors_save(path.text, document, known, COUNT_OF(known), &err) ||
            !safetensors_open(&file, path.text, &format, &err))
            abort();
        json_decref(document);
    }
    return json_object_get(file.header, "__metadata__");
}

static void parse(struct slice bytes, bool sealed_as_known)
{
    struct err err;
    struct safetensors file;
    bool ok = safetensors_parse(&file, bytes, &format, &err);
    assert(ok || err.code == ERR_DATA_LOSS || err.code == ERR_UNIMPLEMENTED);
    for (size_t i = 0; ok && sealed_as_known && i < COUNT_OF(known); i++) {
        const struct stored_tensor *t =
            safetensors_find(&file, known[i].name, known[i].dtype, &err);
        assert(t && file.count == COUNT_OF(known) && t->rank == known[i].rank);
        assert(memcmp(t->shape, known[i].shape, sizeof t->shape) == 0);
        assert(memcmp(t->data, known[i].data, stored_tensor_bytes(t)) == 0);
    }
    safetensors_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data, size};
    parse(rest, false);

    struct slice text = slice_take_until(&rest, '\n');
    json_t *header = json_loadb(text.data, text.size, 0, NULL);
    if (json_object_set(header, "__metadata__", known_metadata()) == 0) {
        uint64_t header_size = json_dumpb(header, NULL, 0, 0);
        size_t total = sizeof header_size + header_size + rest.size;
        char *file = NEW_ARRAY(char, total); /* exact, so that ASan sees a read past its end */
        char *after_size = mempcpy(file, &header_size, sizeof header_size);
        memcpy(after_size + json_dumpb(header, after_size, header_size, 0), rest.data, rest.size);
        parse((struct slice){file, total}, true);
        free(file);
    }
    json_decref(header);
    return 0;
}
