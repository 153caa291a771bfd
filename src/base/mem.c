#include "base/mem.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/machine.h"

#define HUGE_PAGE (2 * MIB)

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("trainyard: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *mem_new(size_t count, size_t size)
{
    return or_abort(calloc(MAX(count, 1), size));
}

void *mem_resize(void *array, size_t old_count, size_t new_count, size_t size)
{
    char *bytes = or_abort(reallocarray(array, MAX(new_count, 1), size));
    if (new_count > old_count)
        memset(bytes + old_count * size, 0, (new_count - old_count) * size);
    return bytes;
}

char *mem_copy_string(const char *text)
{
    return or_abort(strdup(text));
}

void *mem_large(size_t count, size_t size, const char *purpose, struct err *err)
{
    /* Linux grants more than it has and kills the process later, so look before asking. */
    size_t bytes;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) &&
                (bytes < 64 * MIB || bytes < machine_memory_bytes());
    bool huge = fits && bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (!fits || posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, MAX(bytes, 1)) != 0) {
        err_format(err, ERR_RESOURCE_EXHAUSTED, "not enough memory for %s (%.0f MB)", purpose,
                   (double)count * (double)size / 1e6);
        return NULL;
    }
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}
