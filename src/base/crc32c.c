#include "base/crc32c.h"

#include <endian.h>
#include <pthread.h>

#include "base/encoding.h"

#define POLYNOMIAL 0x82f63b78U /* with its bits reversed */

/* tables[k][b] is the effect of byte b followed by k zeros (Kounavis and Berry, 2005). */
static uint32_t tables[8][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (size_t bit = 0; bit < 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            tables[bit / 8][byte] = crc;
        }
    }
}

static uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

uint32_t crc32c_add_plain(uint32_t before, struct slice bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    uint32_t crc = ~before;
    for (; bytes.size >= 8; bytes = slice_from(bytes, 8)) {
        uint64_t word = word_at(bytes.data) ^ crc;
        crc = 0;
        for (size_t i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (size_t i = 0; i < bytes.size; i++)
        crc = crc >> 8 ^ tables[0][(crc ^ (unsigned char)bytes.data[i]) & 255];
    return ~crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t add_with_sse(uint32_t before, struct slice bytes)
{
    uint32_t crc = ~before;
    for (; bytes.size >= 8; bytes = slice_from(bytes, 8))
        crc = (uint32_t)__builtin_ia32_crc32di(crc, word_at(bytes.data));
    for (size_t i = 0; i < bytes.size; i++)
        crc = __builtin_ia32_crc32qi(crc, (unsigned char)bytes.data[i]);
    return ~crc;
}
#endif

uint32_t crc32c_add(uint32_t before, struct slice bytes)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return add_with_sse(before, bytes);
#endif
    return crc32c_add_plain(before, bytes);
}

struct crc32c_text crc32c_format(uint32_t crc)
{
    struct crc32c_text out = {""};
    struct buf text = {out.text, .capacity = sizeof out.text}; /* it has room, so never grows */
    uint32_t big_endian = htobe32(crc);
    base64_encode(&text, (struct slice){(const char *)&big_endian, sizeof big_endian});
    return out;
}
