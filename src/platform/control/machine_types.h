/* machine_types.h: what Compute Engine's names for machines mean in CPUs, memory and GPUs. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_MACHINE_TYPE "n1-standard-4"

struct machine_size {
    int64_t millicpus, memory_bytes;
};

struct accelerators {
    const char *name; /* Google's; NULL if there are none */
    int64_t count;
};

/* Whether it is one of Google's names, such as n2-highmem-8, a2-highgpu-1g or e2-custom-2-4096. */
bool machine_type_parse(const char *name, struct machine_size *size);
/* Those that come with one of Google's types. */
struct accelerators machine_type_accelerators(const char *name);

struct size_text {
    char text[64];
};

struct size_text machine_size_format(struct machine_size size); /* 4 CPUs and 15 GiB */
