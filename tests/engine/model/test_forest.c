#include "engine/model/forest.h"

#include "support/floats.h"
#include "support/sample_model.h"

enum { AGE = 0 };
enum { CITY = 0, SHOP = 1 };

/* A split whose leaves are `left` and `left + 1`. */
static void add_stump(struct forest *forest, struct tree_node split, float left)
{
    split.left = 1;
    sample_add_tree(forest, (struct tree_node[]){split, {.value = left}, {.value = left + 1}}, 3);
}

static struct tree_node split_on_set(struct forest *forest, uint32_t feature, uint64_t codes)
{
    return (struct tree_node){0, feature, .set_offset = sample_add_set(forest, feature, codes),
                              NODE_IS_CATEGORY};
}

static float margin_of(const struct forest *forest, float age, uint32_t city, uint32_t shop)
{
    float numbers[6] = {age}, margin = 0;
    forest_add_margins(forest, 0, &(struct row){numbers, (uint32_t[]){city, shop}}, 1, &margin);
    return margin;
}

static void test_numbers_below_the_threshold_go_left_and_gaps_as_told(void **state)
{
    for (uint32_t flags = 0; flags <= NODE_GAP_GOES_RIGHT; flags += NODE_GAP_GOES_RIGHT) {
        struct model *model = sample_model_blank(ALGORITHM_BOOSTED_TREES, 2);
        add_stump(model->forest, (struct tree_node){0, AGE, .value = 30, flags}, 10);
        assert_near(margin_of(model->forest, nextafterf(30, 0), 0, 0), 10, 0);
        assert_near(margin_of(model->forest, 30, 0, 0), 11, 0);
        assert_near(margin_of(model->forest, NAN, 0, 0), flags ? 11 : 10, 0);
        model_free(model);
    }
}

static void test_categories_in_the_set_go_right_and_rare_ones_are_unknown(void **state)
{
    struct model *model = sample_model_blank(ALGORITHM_BOOSTED_TREES, 2);
    struct forest *forest = model->forest;
    add_stump(forest, split_on_set(forest, CITY, 1 << CODE_UNKNOWN | 1 << 3), 0);
    for (uint32_t city = 0; city <= 4; city++)
        assert_near(margin_of(forest, 0, city, 0), city == 0 || city >= 3, 0);

    add_stump(forest, split_on_set(forest, SHOP, (uint64_t)1 << 33), 0);
    for (uint32_t shop = 0; shop <= 40; shop++)
        assert_near(margin_of(forest, 0, 1, shop), shop == 33, 0);
    model_free(model);
}

static void test_trees_take_the_classes_in_turn_for_any_number_of_rows(void **state)
{
    enum { ROWS = 71, CLASSES = 3 };
    struct err err;
    struct model *model = sample_model_blank(ALGORITHM_BOOSTED_TREES, CLASSES);
    for (int tree = 0; tree < 2 * CLASSES; tree++)
        add_stump(model->forest, (struct tree_node){0, AGE, .value = 40}, (float)(10 * tree));
    struct row rows;
    assert_ok(row_init(&rows, &model->schema, ROWS, &err));
    for (size_t i = 0; i < ROWS; i++)
        row_at(&rows, &model->schema, i).numbers[AGE] = (float)i;

    float margins[ROWS * CLASSES] = {0};
    forest_add_margins(model->forest, 2, &rows, ROWS, margins);
    for (size_t i = 0; i < ROWS; i++) {
        float right = i < 40 ? 0 : 1, expected[] = {30 + right, 40 + right, 20 + 50 + 2 * right};
        assert_memory_equal(margins + i * CLASSES, expected, sizeof expected);
    }
    row_fini(&rows);
    model_free(model);
}

static void test_truncating_drops_later_nodes_and_sets(void **state)
{
    struct err err;
    struct model *model = sample_model_new(ALGORITHM_BOOSTED_TREES, 2, 1);
    struct forest *forest = model->forest;
    forest_truncate(forest, 100);
    assert_int_equal(forest_tree_count(forest), 6);
    forest_truncate(forest, 2);
    assert_int_equal(forest_node_count(forest), 2 * 5);
    assert_int_equal(forest->sets.size, (1 + 2) * sizeof(uint32_t));
    assert_ok(forest_check(forest, &err));
    forest_truncate(forest, 0);
    assert_ok(forest_check(forest, &err));
    model_free(model);
}

static void test_a_node_that_could_lead_astray_is_refused(void **state)
{
    static const struct tree_node faults[] = {
        {.left = 1},                                           /* to itself */
        {.left = 4},                                           /* into the next tree */
        {.left = UINT32_MAX},                                  /* far outside */
        {3, .feature = 6},                                     /* past the numbers */
        {3, .feature = 2, .flags = NODE_IS_CATEGORY},          /* past the codes */
        {3, SHOP, .set_offset = 8, .flags = NODE_IS_CATEGORY}, /* half outside the sets */
        {3, .flags = 4},
        {0, .flags = NODE_IS_CATEGORY},
    };
    struct err err;
    struct model *model = sample_model_new(ALGORITHM_BOOSTED_TREES, 2, 1);
    assert_ok(forest_check(model->forest, &err));
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        memcpy(model->forest->nodes.data + sizeof *faults, &faults[i], sizeof *faults);
        assert_fails(forest_check(model->forest, &err), ERR_DATA_LOSS, "node 1 ");
    }
    model_free(model);
}

/* Trees that shared their nodes would let a small file take quadratic time. */
static void test_trees_must_lie_one_after_another(void **state)
{
    struct err err;
    struct model *model = sample_model_new(ALGORITHM_BOOSTED_TREES, 2, 1);
    uint32_t *roots = (void *)model->forest->roots.data;
    roots[0] = 2;
    assert_fails(forest_check(model->forest, &err), ERR_DATA_LOSS, "belong to no tree");
    roots[0] = roots[1];
    assert_fails(forest_check(model->forest, &err), ERR_DATA_LOSS, "tree 0 has no root");
    roots[5] = UINT32_MAX;
    assert_fails(forest_check(model->forest, &err), ERR_DATA_LOSS, "tree 5 has no root");
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_below_the_threshold_go_left_and_gaps_as_told),
        cmocka_unit_test(test_categories_in_the_set_go_right_and_rare_ones_are_unknown),
        cmocka_unit_test(test_trees_take_the_classes_in_turn_for_any_number_of_rows),
        cmocka_unit_test(test_truncating_drops_later_nodes_and_sets),
        cmocka_unit_test(test_a_node_that_could_lead_astray_is_refused),
        cmocka_unit_test(test_trees_must_lie_one_after_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
