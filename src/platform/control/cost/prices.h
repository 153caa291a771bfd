/* prices.h: the `prices` section of the configuration. It never changes once it is read.
 * Prices are in millionths of the currency, for an hour. What has none is free. */
#pragma once
#include "platform/control/policy.h"

struct prices {
    const char *currency; /* NULL if the site has no price list */
    int64_t cpu, gib;
    int64_t spot_millionths;              /* of the price, that a spot job pays */
    json_t *machine_types, *accelerators; /* new objects, from a name to an integer */
    json_t *exchange;                     /* from a former currency to what one of it is worth */
};

/* What a replica is given, or what a pool leaves idle. */
struct allotment {
    char machine_type[64]; /* or "" */
    struct machine_size size;
    char accelerator[64];
    int64_t accelerator_count;
    bool is_spot;
};

/* `section` may be NULL, and must outlast the prices. Finish them whether or not this succeeds.
 * Fails with INVALID_ARGUMENT. */
MUST_USE bool prices_read(struct prices *prices, const json_t *section, const struct policy *policy,
                          struct err *err);
void prices_fini(struct prices *prices);

/* A machine type's price stands for its CPUs and memory, and shrinks with the CPUs. */
int64_t prices_hourly(const struct prices *prices, const struct policy *policy,
                      const struct allotment *given);
