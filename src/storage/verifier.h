/* verifier.h: the checksums that stores keep, and checking a stream of bytes against one. */
#pragma once
#include "storage/inventory.h"

enum sum_kind { SUM_NONE, SUM_CRC32C, SUM_CRC32, SUM_CRC64NVME, SUM_MD5 };

/* What a store says that an object's checksum is. */
struct sum_claim {
    enum sum_kind kind;
    uint8_t bytes[16]; /* big-endian, and then zeroes */
};

/* These give SUM_NONE for what is not such a checksum. */
struct sum_claim sum_claim_of(enum sum_kind kind, struct slice base64);
struct sum_claim sum_claim_of_md5(struct slice hex);
struct sum_claim sum_claim_of_item(const struct item *item);

struct sum_claim sum_md5(struct slice bytes);

struct sum_text {
    char text[25];
};

struct sum_text sum_format(struct sum_claim claim); /* in base64 */

/* A zeroed one accepts anything. */
struct verifier {
    struct sum_claim claim;
    uint64_t crc;
    struct evp_md_ctx_st *md5;
    uint64_t (*tables)[256];
};

void verifier_init(struct verifier *v, struct sum_claim claim);
void verifier_fini(struct verifier *v);
void verifier_add(struct verifier *v, struct slice bytes);
MUST_USE bool verifier_check(struct verifier *v, struct err *err); /* once; fails with DATA_LOSS */
