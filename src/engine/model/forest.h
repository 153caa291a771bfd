/* forest.h: boosted trees as flat arrays, and the walk that predicts with them.
 *
 * A row's margins start at `base`. Tree t adds its leaf to margin t % margin_count, in float32 and
 * in order, exactly as the trainer summed them. Two classes share one margin. */
#pragma once
#include "engine/data/schema.h"
#include "engine/model/safetensors.h"

#define FOREST_TENSORS 4

/* Stored as it is: four little-endian words. */
struct tree_node {
    uint32_t left;    /* its children are `left` and `left + 1`; 0 in a leaf */
    uint32_t feature; /* an index into the row's numbers or codes */
    union {
        float value;         /* a leaf's, or a threshold: smaller numbers go left */
        uint32_t set_offset; /* into `sets`: categories whose bit is set go right */
    };
    uint32_t flags;
};

#define NODE_IS_CATEGORY 1U
#define NODE_GAP_GOES_RIGHT 2U

struct forest {
    const struct schema *schema;
    size_t margin_count;
    float *base;
    uint32_t *common_counts; /* for each code of a row; rarer codes count as unknown */
    struct buf roots;        /* uint32_t for each tree */
    struct buf nodes;        /* struct tree_node, tree by tree; a child comes after its parent */
    struct buf sets;         /* uint32_t words of bits */
};

/* No trees, and a base from the classes' shares. Borrows the schema. */
struct forest *forest_new(const struct schema *schema);
void forest_free(struct forest *forest); /* accepts NULL */

static inline size_t forest_tree_count(const struct forest *forest)
{
    return forest->roots.size / sizeof(uint32_t);
}

static inline size_t forest_node_count(const struct forest *forest)
{
    return forest->nodes.size / sizeof(struct tree_node);
}

/* The words in a set over this code of the row. */
static inline size_t forest_set_words(const struct forest *forest, size_t feature)
{
    return forest->common_counts[feature] / 32 + 1;
}

/* The code that the trees see. */
static inline uint32_t forest_code(const struct forest *forest, const struct row *row,
                                   size_t feature)
{
    uint32_t code = row->codes[feature];
    return code <= forest->common_counts[feature] ? code : CODE_UNKNOWN;
}

/* Adds the leaves of `first_tree` and all after it to `margins`, [count, margin_count]. `rows` is
 * from row_init. */
void forest_add_margins(const struct forest *forest, size_t first_tree, const struct row *rows,
                        size_t count, float *margins);

void forest_truncate(struct forest *forest, size_t tree_count);

/* Checks that no walk can leave its own tree or go round in a circle. */
MUST_USE bool forest_check(const struct forest *forest, struct err *err);

void forest_tensors(const struct forest *forest, struct stored_tensor tensors[FOREST_TENSORS]);
MUST_USE bool forest_load(struct forest *forest, const struct safetensors *file, struct err *err);
