/* network.h: the graphs of `linear`, `mlp` and `wide-deep` (Cheng et al., 2016), with their
 * features and weights. */
#pragma once
#include "engine/model/features.h"
#include "engine/model/safetensors.h"

struct network {
    struct features features;
    struct graph graph;
    float *weights;
};

/* Borrows the schema. The weights are zero. */
MUST_USE struct network *network_new(const struct schema *schema,
                                     const struct architecture *architecture, struct err *err);
void network_free(struct network *network); /* accepts NULL */

/* Random weights, with the output set to start from the classes' shares. */
void network_init_weights(struct network *network, const struct schema *schema, uint64_t seed);

/* One for each of the graph's params. Free the array; it borrows the names and the weights. */
struct stored_tensor *network_tensors(const struct network *network);
MUST_USE bool network_load(struct network *network, const struct safetensors *file,
                           struct err *err);
