#include "support/allocations.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* GCC's runtimes have this function, but not the header that declares it. */
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));

static atomic_size_t count;

static void note_malloc(const volatile void *memory, size_t size)
{
    count++;
}

static void ignore_free(const volatile void *memory)
{
}

size_t allocations_so_far(void)
{
    static bool installed;
    if (!installed && !__sanitizer_install_malloc_and_free_hooks(note_malloc, ignore_free))
        abort();
    installed = true;
    return count;
}
