/* crc32c.h: the Castagnoli CRC (RFC 3720), which Google's storage uses. */
#pragma once
#include <stdint.h>

#include "base/slice.h"

/* The checksum of `bytes` following whatever gave `before`. That of nothing is 0. */
uint32_t crc32c_add(uint32_t before, struct slice bytes);
uint32_t crc32c_add_plain(uint32_t before, struct slice bytes); /* without the CPU's help */

struct crc32c_text {
    char text[9];
};

struct crc32c_text crc32c_format(uint32_t crc); /* big-endian, in base64 */
