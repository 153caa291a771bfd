/* entropy.h: values that nobody can guess, from the kernel. */
#pragma once
#include <stddef.h>
#include <stdint.h>

void entropy_fill(void *bytes, size_t size);

struct entropy_text {
    char text[49]; /* 192 bits, in hex */
};

struct entropy_text entropy_text(void);
