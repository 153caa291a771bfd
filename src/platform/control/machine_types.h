/* machine_types.h: what Compute Engine's names for machines mean in CPUs and memory. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_MACHINE_TYPE "n1-standard-4"

struct machine_size {
    int64_t millicpus, memory_bytes;
};

/* Whether it is one of Google's names, such as n2-highmem-8, a2-highgpu-1g or e2-custom-2-4096. */
bool machine_type_parse(const char *name, struct machine_size *size);

struct size_text {
    char text[64];
};

struct size_text machine_size_format(struct machine_size size); /* 4 CPUs and 15 GiB */
