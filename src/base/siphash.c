#include "base/siphash.h"

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t v[4], int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v, 2);
    v[0] ^= word;
}

uint64_t siphash(struct siphash_key key, struct slice message)
{
    uint64_t v[4] = {key.low ^ 0x736f6d6570736575, key.high ^ 0x646f72616e646f6d,
                     key.low ^ 0x6c7967656e657261, key.high ^ 0x7465646279746573};
    uint64_t word = 0;
    for (size_t i = 0; i < message.size; i++) {
        word |= (uint64_t)(unsigned char)message.data[i] << i % 8 * 8;
        if (i % 8 == 7) {
            absorb(v, word);
            word = 0;
        }
    }
    absorb(v, word | (uint64_t)message.size << 56);
    v[2] ^= 0xff;
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct siphash_key siphash_derive(struct siphash_key key, struct slice text)
{
    struct siphash_key low = {siphash(key, SLICE("0")), siphash(key, SLICE("1"))},
                       high = {siphash(key, SLICE("2")), siphash(key, SLICE("3"))};
    return (struct siphash_key){siphash(low, text), siphash(high, text)};
}
