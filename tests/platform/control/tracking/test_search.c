#include "support/scratch.h"
#include "support/test.h"
#include "support/tracking_rig.h"

static struct tracking_rig rig;

static int set_up(void **state)
{
    tracking_rig_open(&rig, scratch_path("db").text);
    tracking_rig_fill(&rig);
    return 0;
}

static int tear_down(void **state)
{
    tracking_rig_close(&rig);
    return 0;
}

static struct search *new_search(enum tracked_kind kind)
{
    struct search *search = arena_alloc(&rig.arena, sizeof *search);
    search->criteria.kind = kind;
    search->criteria.arena = &rig.arena;
    return search;
}

static void filters_select_what_they_say(void **state)
{
    static const char *const cases[][2] = {
        {" ", "edcba"},
        {"metrics.val/loss > 0", "a"},
        {"metric.`val/loss`<=-.001", "ec"},
        {"metrics.\"val/loss\" = +5e-1", "a"},
        {"metrics.val/loss != 0.5", "ecb"},
        {"metrics.val/loss >= -1e308", "ea"},
        {"metrics.val/loss IS NULL", "d"},
        {"metrics.other < 1", ""},
        {"params.model.optimiser = 'adam'", "a"},
        {"parameter.model.optimiser != \"adam\"", "ecb"},
        {"params.model.optimiser LIKE 'adam%'", "ea"},
        {"params.model.optimiser ilike 'AD_M'", "ba"},
        {"params.model.optimiser is not null and status = 'FINISHED'", "a"},
        {"tags.`my note` = 'it''s'", "a"},
        {"tags.'my note' = \"it's\"", "a"},
        {"tags.`my note` = ''", "d"},
        {"tags.`my note` IS NULL", "c"},
        {"tags.`my note` ILIKE 'éCOLE [1]*'", "b"},
        {"tags.`my note` LIKE '*'", ""},
        {"tags.`my note` = 'x'' OR ''1''=''1'", ""},
        {"tags.mlflow.runName = 'c'", "c"},
        {"attributes.`Run Name` IN ('a', \"e\",)", "ea"},
        {"run.status NOT IN ('FINISHED','KILLED')", "cb"},
        {"created > 11.5 AND attr.start_time < 13.5", "dc"},
        {"start_time = 11.5", ""},
        {"end_time != 60", "ba"},
        {"end_time < 1e300", "edba"},
        {"user_id != 'x'", ""},
        {"artifact_uri LIKE 'mlflow-artifacts:/0/%/artifacts'", "edcba"},
        {"datasets.name = 'adult'", "ba"},
        {"dataset.context IN ('test') AND datasets.digest != 'x'", "b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct search *search = new_search(TRACKED_RUN);
        assert_ok(criteria_add_filter(&search->criteria, slice_of(cases[i][0]), &err));
        const char *found = tracking_rig_find(&rig, search);
        if (strcmp(found, cases[i][1]) != 0)
            fail_with("%s finds \"%s\"", cases[i][0], found);
    }
}

static void bad_filters_are_refused_with_the_place(void **state)
{
    static const char *const cases[][2] = {
        {"metrics.a > 1 OR metrics.b > 1", "AND, which alone joins comparisons, at \"OR metrics"},
        {"metrics.a > 1 AND", "a key, such as metrics.loss or tags.`my tag` at the end"},
        {"(metrics.a > 1)", "expected a key"},
        {"metrics.a > '1'", "expected a number at \"'1'\""},
        {"metrics.a > 1x", "expected a number"},
        {"metrics.a LIKE '1'", "as the key is a number"},
        {"params.a > '1'", "as the key is text"},
        {"params.a = 1", "a value in quotes"},
        {"params.a = 'x", "never closed"},
        {"params.a = 'x''", "never closed"},
        {"run_id IN ()", "a value in quotes"},
        {"run_id IN ('a' 'b')", "a comma"},
        {"metrcs.a > 1", "did you mean \"metrics\""},
        {"accuracy > 1", "there are run_id, run_name"},
        {"datasets.size = '1'", "there are name, digest, context"},
        {"status = 'a'; DROP TABLE tracked", "at \"; DROP"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_fails(
            criteria_add_filter(&new_search(TRACKED_RUN)->criteria, slice_of(cases[i][0]), &err),
            ERR_INVALID_ARGUMENT, cases[i][1]);
    }
}

static void the_longest_filter_runs_and_a_longer_one_is_refused(void **state)
{
    struct err err;
    struct search *search = new_search(TRACKED_MODEL);
    json_t *datasets = json_pack("[{ss}]", "dataset_name", "train");
    search->datasets = datasets;
    for (int i = 0; i < CRITERIA_MAX_COMPARISONS; i++)
        assert_ok(criteria_add_filter(&search->criteria, SLICE("metrics.auc > 0.8"), &err));
    for (int i = 0; i < CRITERIA_MAX_ORDERINGS; i++)
        assert_ok(criteria_add_ordering(&search->criteria, SLICE("metrics.auc"), &err));
    assert_string_equal(tracking_rig_find(&rig, search), "m");
    search->datasets = NULL; /* so the latest is the one on the test set */
    assert_string_equal(tracking_rig_find(&rig, search), "");
    assert_fails(criteria_add_filter(&search->criteria, SLICE("name = 'm'"), &err),
                 ERR_INVALID_ARGUMENT, "200 comparisons");
    json_decref(datasets);
}

static void nans_and_absent_values_come_last_either_way(void **state)
{
    static const char *const cases[][3] = {
        {"ceabd", "metrics.val/loss"},
        {"aecbd", "`metrics.val/loss` desc"},
        {"ceabd", "params.model.optimiser DESC"},
        {"baedc", "end_time ASC"},
        {"deabc", "attributes.end_time DESC", "tags.mlflow.runName"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct search *search = new_search(TRACKED_RUN);
        for (size_t j = 1; j < 3 && cases[i][j]; j++)
            assert_ok(criteria_add_ordering(&search->criteria, slice_of(cases[i][j]), &err));
        assert_string_equal(tracking_rig_find(&rig, search), cases[i][0]);
    }
}

static void stored_numbers_keep_their_value_and_order(void **state)
{
    const double ladder[] = {-INFINITY, -1e308, -1, -5e-324, 0, 5e-324, 0.1, 1e308, INFINITY};
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        struct cursor c = sql_query(rig.tracker.txn, "SELECT ?", tracked_number(ladder[i]));
        require(cursor_next(&c) && tracked_read_number(&c, 0) == ladder[i]);
        require(!i || tracked_number(ladder[i - 1]).number < tracked_number(ladder[i]).number);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_select_what_they_say),
        cmocka_unit_test(bad_filters_are_refused_with_the_place),
        cmocka_unit_test(the_longest_filter_runs_and_a_longer_one_is_refused),
        cmocka_unit_test(nans_and_absent_values_come_last_either_way),
        cmocka_unit_test(stored_numbers_keep_their_value_and_order),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
