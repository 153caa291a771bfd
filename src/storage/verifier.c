#include "storage/verifier.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <zlib.h>

#include "base/crc32c.h"
#include "base/encoding.h"
#include "base/mem.h"

#define CRC64NVME_REFLECTED UINT64_C(0x9a6c9329ac4bc9b5)

static const size_t sizes[] = {
    [SUM_CRC32C] = 4, [SUM_CRC32] = 4, [SUM_CRC64NVME] = 8, [SUM_MD5] = 16};

struct sum_claim sum_claim_of(enum sum_kind kind, struct slice base64)
{
    struct sum_claim claim = {SUM_NONE};
    struct buf bytes = BUF_WITH_LIMIT(64);
    if (base64_decode(&bytes, base64) && !bytes.failed && bytes.size && bytes.size == sizes[kind]) {
        claim.kind = kind;
        memcpy(claim.bytes, bytes.data, bytes.size);
    }
    buf_fini(&bytes);
    return claim;
}

struct sum_claim sum_claim_of_md5(struct slice hex)
{
    struct sum_claim claim = {SUM_MD5};
    if (hex.size != 2 * sizes[SUM_MD5])
        return (struct sum_claim){SUM_NONE};
    for (size_t i = 0; i < sizes[SUM_MD5]; i++) {
        char pair[] = {hex.data[2 * i], hex.data[2 * i + 1], '\0'};
        if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]))
            return (struct sum_claim){SUM_NONE};
        claim.bytes[i] = (uint8_t)strtol(pair, NULL, 16);
    }
    return claim;
}

static struct sum_claim claim_of_crc(enum sum_kind kind, uint64_t crc)
{
    struct sum_claim claim = {kind};
    for (size_t i = sizes[kind]; i-- > 0; crc >>= 8)
        claim.bytes[i] = (uint8_t)crc;
    return claim;
}

struct sum_claim sum_claim_of_item(const struct item *item)
{
    return claim_of_crc(item->has_crc32c ? SUM_CRC32C : SUM_NONE, item->crc32c);
}

/* SUM_NONE where OpenSSL's policy forbids MD5. */
struct sum_claim sum_md5(struct slice bytes)
{
    struct sum_claim claim = {SUM_NONE};
    if (EVP_Digest(bytes.data, bytes.size, claim.bytes, NULL, EVP_md5(), NULL))
        claim.kind = SUM_MD5;
    return claim;
}

struct sum_text sum_format(struct sum_claim claim)
{
    struct sum_text out;
    EVP_EncodeBlock((unsigned char *)out.text, claim.bytes, (int)sizes[claim.kind]);
    return out;
}

/* For slicing by eight (Kounavis and Berry, 2005). */
static void fill_tables(uint64_t tables[8][256])
{
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t crc = byte;
        for (int table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? CRC64NVME_REFLECTED : 0);
            tables[table][byte] = crc;
        }
    }
}

static uint64_t crc64_add(const struct verifier *v, struct slice bytes)
{
    uint64_t crc = ~v->crc, word;
    for (; bytes.size >= sizeof word; bytes = slice_from(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        word = le64toh(word) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= v->tables[7 - i][word >> 8 * i & 0xff];
    }
    for (size_t i = 0; i < bytes.size; i++)
        crc = crc >> 8 ^ v->tables[0][(crc ^ (uint8_t)bytes.data[i]) & 0xff];
    return ~crc;
}

void verifier_init(struct verifier *v, struct sum_claim claim)
{
    *v = (struct verifier){claim};
    if (claim.kind == SUM_CRC64NVME)
        fill_tables(v->tables = mem_new(8, sizeof *v->tables));
    if (claim.kind == SUM_MD5 &&
        !((v->md5 = EVP_MD_CTX_new()) && EVP_DigestInit_ex(v->md5, EVP_md5(), NULL)))
        v->claim.kind = SUM_NONE;
}

void verifier_fini(struct verifier *v)
{
    EVP_MD_CTX_free(v->md5);
    free(v->tables);
}

void verifier_add(struct verifier *v, struct slice bytes)
{
    switch (v->claim.kind) {
    case SUM_NONE:
        break;
    case SUM_CRC32C:
        v->crc = crc32c_add((uint32_t)v->crc, bytes);
        break;
    case SUM_CRC32:
        v->crc = crc32_z(v->crc, (const Bytef *)bytes.data, bytes.size);
        break;
    case SUM_CRC64NVME:
        v->crc = crc64_add(v, bytes);
        break;
    case SUM_MD5:
        EVP_DigestUpdate(v->md5, bytes.data, bytes.size);
        break;
    }
}

bool verifier_check(struct verifier *v, struct err *err)
{
    struct sum_claim found = claim_of_crc(v->claim.kind, v->crc);
    if (found.kind == SUM_MD5)
        EVP_DigestFinal_ex(v->md5, found.bytes, NULL);
    return memcmp(found.bytes, v->claim.bytes, sizes[found.kind]) == 0 ||
           err_set(err, ERR_DATA_LOSS, "what arrived has the checksum %s, not the object's %s",
                   sum_format(found).text, sum_format(v->claim).text);
}
