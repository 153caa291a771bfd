/* The names in a job's text, and a cached block's file. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/executor/wanted.h"
#include "storage/cache/block_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void find_names(struct slice text)
{
    struct strset names = {0};
    wanted_by_text(text, &names);
    for (uint32_t i = 0; i < names.count; i++) {
        const char *name = names.items[i].data;
        assert(is_uri(name) && strlen(name) == names.items[i].size && wanted_bucket(name).size);
    }
    strset_fini(&names);
}

static void read_block(struct slice contents)
{
    int fd = memfd_create("block", MFD_CLOEXEC);
    char key[SHELF_KEY_MAX_BYTES + 1];
    uint64_t size;
    struct err err;
    if (file_write_all(fd, contents, "the block", &err) && block_file_describe(fd, key, &size)) {
        assert(block_file_size(key, size) <= contents.size);
        block_file_is_sound(fd, key, size);
    }
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    find_names((struct slice){(const char *)data, size});
    read_block((struct slice){(const char *)data, size});
    return 0;
}
