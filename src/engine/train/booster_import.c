/* XGBoost's JSON model into our forest. Its features are the row's numbers, then its codes. */
#include "engine/train/booster.h"

#include "base/mem.h"

struct source_tree {
    const json_t *left, *right, *feature, *value, *default_left;
    const json_t *categories, *category_nodes, *category_starts, *category_sizes;
};

static json_int_t integer_at(const json_t *array, size_t index)
{
    const json_t *value = json_array_get(array, index);
    return json_is_true(value) ? 1 : json_integer_value(value);
}

static uint32_t add_category_set(struct forest *forest, const struct source_tree *tree, size_t id,
                                 size_t feature)
{
    size_t word_count = forest_set_words(forest, feature), entry = 0;
    uint32_t *words = NEW_ARRAY(uint32_t, word_count);
    while (entry < json_array_size(tree->category_nodes) &&
           (size_t)integer_at(tree->category_nodes, entry) != id)
        entry++;
    size_t start = (size_t)integer_at(tree->category_starts, entry);
    for (size_t i = 0; i < (size_t)integer_at(tree->category_sizes, entry); i++) {
        size_t code = (size_t)integer_at(tree->categories, start + i);
        if (code / 32 < word_count)
            words[code / 32] |= 1U << code % 32;
    }
    uint32_t offset = (uint32_t)(forest->sets.size / sizeof *words);
    buf_add(&forest->sets, (struct slice){(const char *)words, word_count * sizeof *words});
    free(words);
    return offset;
}

static struct tree_node convert_split(struct forest *forest, const struct source_tree *tree,
                                      size_t id, struct tree_node node)
{
    const struct schema *schema = forest->schema;
    node.feature = (uint32_t)integer_at(tree->feature, id);
    if (node.feature < schema->number_count) {
        node.flags = integer_at(tree->default_left, id) ? 0 : NODE_GAP_GOES_RIGHT;
    } else if (node.feature < schema->number_count + schema->code_count) {
        node.feature -= (uint32_t)schema->number_count;
        node.flags = NODE_IS_CATEGORY;
        node.set_offset = add_category_set(forest, tree, id, node.feature);
    }
    return node;
}

/* Breadth first, which puts siblings side by side and leaves out pruned nodes. */
static void import_tree(struct forest *forest, const json_t *json)
{
    struct source_tree tree = {
        json_object_get(json, "left_children"),    json_object_get(json, "right_children"),
        json_object_get(json, "split_indices"),    json_object_get(json, "split_conditions"),
        json_object_get(json, "default_left"),     json_object_get(json, "categories"),
        json_object_get(json, "categories_nodes"), json_object_get(json, "categories_segments"),
        json_object_get(json, "categories_sizes"),
    };
    uint32_t root = (uint32_t)forest_node_count(forest);
    buf_add(&forest->roots, (struct slice){(const char *)&root, sizeof root});

    size_t capacity = json_array_size(tree.left), *queue = NEW_ARRAY(size_t, capacity), queued = 1;
    for (size_t i = 0; i < queued; i++) {
        size_t id = queue[i];
        struct tree_node node = {.value = (float)json_number_value(json_array_get(tree.value, id))};
        if (integer_at(tree.left, id) > 0 && queued + 2 <= capacity) {
            node.left = root + (uint32_t)queued;
            node = convert_split(forest, &tree, id, node);
            queue[queued++] = (size_t)integer_at(tree.left, id);
            queue[queued++] = (size_t)integer_at(tree.right, id);
        }
        buf_add(&forest->nodes, (struct slice){(const char *)&node, sizeof node});
    }
    free(queue);
}

static void overwrite_each(struct buf *text, struct slice word, const char *same_size)
{
    char *end = text->data + text->size;
    for (char *at = text->data; (at = memmem(at, (size_t)(end - at), word.data, word.size));)
        at = mempcpy(at, same_size, word.size);
}

/* XGBoost writes two words that JSON lacks: NaN as the threshold of a split on categories, and
 * Infinity for a figure that overflowed. The largest float stands in for that, so a diverging run
 * ends in the loop's own message. */
static json_t *parse(struct slice json, json_error_t *error)
{
    struct buf text = BUF_WITH_LIMIT(json.size);
    buf_add(&text, json);
    if (text.size) {
        overwrite_each(&text, SLICE("NaN"), "0.0");
        overwrite_each(&text, SLICE("Infinity"), "3.402e38");
    }
    json_t *parsed = json_loadb(buf_slice(&text).data, text.size, 0, error);
    buf_fini(&text);
    return parsed;
}

bool forest_import_xgboost(struct forest *forest, struct slice json, struct err *err)
{
    json_error_t error;
    json_t *model = parse(json, &error), *trees = NULL;
    bool ok = model ? json_read(model, err, "{s{s{s{so}}}}", "learner", "gradient_booster", "model",
                                "trees", &trees)
                    : err_set(err, ERR_INTERNAL, "%s", error.text);
    for (size_t i = 0; i < json_array_size(trees); i++)
        import_tree(forest, json_array_get(trees, i));
    json_decref(model);
    return ok || err_wrap(err, "reading XGBoost's trees");
}
