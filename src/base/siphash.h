/* siphash.h: SipHash-2-4, a MAC for programs that cannot link OpenSSL.
 * Aumasson and Bernstein, "SipHash: a fast short-input PRF", 2012. */
#pragma once
#include <stdint.h>

#include "base/slice.h"

struct siphash_key {
    uint64_t low, high;
};

uint64_t siphash(struct siphash_key key, struct slice message);

/* A key that only those with both the key and the text can work out. */
struct siphash_key siphash_derive(struct siphash_key key, struct slice text);
