#include "engine/model/scoring.h"

#include "support/floats.h"
#include "support/sample_model.h"
#include "support/scratch.h"

/* One tree over the number `x`, which says "high" from 10 up and "low" below. */
static int set_up(void **state)
{
    struct err err;
    struct schema schema = {0};
    json_t *json = json_pack("{s{ss s[ss] s[ff]} s[{ss ss si}]}", "label", "name", "y", "classes",
                             "low", "high", "class_shares", 0.5, 0.5, "columns", "name", "x",
                             "kind", "number", "scale", 1);
    assert_ok(schema_from_json(&schema, json, &err));
    struct model *model = model_new(&schema, &(struct architecture){ALGORITHM_BOOSTED_TREES}, &err);
    assert_ok(model);
    sample_add_tree(model->forest,
                    (struct tree_node[]){{1, .value = 10}, {.value = -1}, {.value = 1}}, 3);
    schema_fini(&schema);
    json_decref(json);
    *state = model;
    return 0;
}

static int tear_down(void **state)
{
    model_free(*state);
    return 0;
}

static json_t *evaluate(const struct model *model, const char *csv, bool strict, struct err *err)
{
    return scoring_evaluate(model, scratch_file("table.csv", slice_of(csv)).text,
                            &(struct read_options){0}, strict, err);
}

static void test_answers_keep_to_their_rows_across_batches(void **state)
{
    struct err err;
    struct buf csv = BUF_WITH_LIMIT(MIB);
    buf_add(&csv, SLICE("y,extra,x\n"));
    for (int i = 0; i < 301; i++)
        buf_printf(&csv, "%s,note,%d\n", i * 7 % 19 < 10 ? "low" : "high", i * 7 % 19);
    json_t *metrics = evaluate(*state, buf_string(&csv), true, &err);
    assert_ok(metrics);
    assert_int_equal(json_get_count(metrics, "rows"), 301);
    assert_near(json_get_number(metrics, "accuracy"), 1, 0);
    assert_near(json_get_number(metrics, "log_loss"), log(1 + exp(-1)), 1e-12);
    json_decref(metrics);
    buf_fini(&csv);
}

static void test_unlabelled_rows_are_dropped_and_unseen_classes_are_wrong(void **state)
{
    struct err err;
    json_t *metrics = evaluate(*state, "x,y\n1,low\n2,\n3,middle\n20,high\n30,high\n", false, &err);
    assert_ok(metrics);
    assert_int_equal(json_get_count(metrics, "rows"), 4);
    assert_near(json_get_number(metrics, "accuracy"), 0.75, 0);
    json_decref(metrics);
}

static void test_a_table_without_labels_is_refused(void **state)
{
    struct err err;
    assert_fails(evaluate(*state, "x,z\n1,2\n", false, &err), ERR_NOT_FOUND, "no column \"y\"");
    assert_fails(evaluate(*state, "x,y\n1,\n", false, &err), ERR_INVALID_ARGUMENT,
                 "no rows with a label");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_answers_keep_to_their_rows_across_batches, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            test_unlabelled_rows_are_dropped_and_unseen_classes_are_wrong, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_table_without_labels_is_refused, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
