/* Filters on metadata: what each selects, and how little work it is in a large store. */
#include "base/file.h"
#include "platform/control/metadata/subgraph.h"
#include "support/messages.h"
#include "support/scratch.h"
#include "support/sql_steps.h"

#define STORE "projects/1/locations/lab/metadataStores/default"
#define MANY 6000 /* to walk them all takes over 20 steps each */

struct fixture {
    struct db *db;
    struct txn *txn;
};

static int set_up(void **state)
{
    struct err err;
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_ok(folder_create(scratch_path("home").text, &err));
    assert_ok(f->db = db_open(scratch_path("home/db").text, &err));
    f->txn = db_begin_write(f->db);
    metadata_default_store(f->txn, STORE);
    return 0;
}

static int tear_down(void **state)
{
    struct err err = {0};
    struct fixture *f = *state;
    assert_false(db_end(f->txn, false, &err));
    assert_string_equal(err.message, ""); /* no statement has failed */
    db_close(f->db);
    free(f);
    scratch_remove("home");
    return 0;
}

static struct metadata_name add(struct txn *t, enum metadata_kind kind, const char *id,
                                json_t *fields)
{
    struct err err;
    struct metadata_name name = metadata_name(STORE, kind, id);
    json_t *node = metadata_create(t, name.text, fields, &err);
    assert_ok(node);
    json_decref(node);
    return name;
}

/* The ids of the first few artifacts that pass, newest first and run together; or the error. */
static struct path select_ids(struct txn *t, const char *filter)
{
    struct err err;
    struct page page;
    struct metadata_query query = {STORE, METADATA_ARTIFACT, filter, .max_count = 4};
    struct path ids = path_format("%s", metadata_list(t, &query, &page, &err) ? "" : err.message);
    for (size_t i = 0; i < json_array_size(page.items); i++)
        ids = path_format("%s%s", ids.text,
                          path_name(json_get_string(json_array_get(page.items, i), "name")));
    page_fini(&page);
    return ids;
}

static void test_what_filters_select(void **state)
{
    static const char *const cases[][2] = {
        {"", "cba"},
        {"metadata.x.number_value = 1", "a"},
        {"metadata.x.number_value = 1.0", "a"},
        {"metadata.x.string_value = \"1\"", "b"},
        {"metadata.x.bool_value = true", "c"},
        {"metadata.x.number_value != 2", "a"},
        {"NOT metadata.x.number_value = 1", "cb"},
        {"metadata.auc.number_value > 0.5", "b"},
        {"metadata.auc.number_value <= 0.9", "ba"},
        {"metadata.auc.number_value = 0.1", "a"},
        {"metadata.auc.number_value > -1e3", "ba"},
        {"metadata.auc:*", "ba"},
        {"metadata.\"input:k.j\".string_value = \"é\"", "c"},
        {"metadata.deep.n.number_value = 7", "c"},
        {"metadata.deep.struct_value.n.number_value = 7", "c"},
        {"metadata.deep.number_value = 7", ""},
        {"uri = \"gs://b/a\"", "a"},
        {"uri = \"gs://b/*\"", "ba"},
        {"uri = \"\"", "c"},
        {"state = LIVE", "a"},
        {"state != LIVE AND labels.team = x", "b"},
        {"schema_title = \"t.B\" OR schema_title = \"t.A\" OR uri = \"gs://b/a\"", "ba"},
        {"schema_title = \"t.B\" OR display_name = \"C\"", "cb"},
        {"name = \"" STORE "/artifacts/b\"", "b"},
        {"create_time > \"2020-11-19T11:30:00-04:00\" AND update_time < 2020-01-01", ""},
        {"in_context(\"" STORE "/contexts/run\")", "b"},
        {"NOT in_context(\"" STORE "/contexts/run\")", "ca"},
        {"in_context(\"" STORE "/contexts/absent\") OR state = LIVE", "a"},
    };
    static const char *const refusals[][2] = {
        {"state = LIVE AND colour = 1", "column 18: artifacts cannot be filtered by \"colour\""},
        {"metadata.x = 1", "write metadata.KEY.number_value"},
        {"metadata.x.number_value = one", "\"one\" is not a number"},
        {"parent_contexts: \"x\"", "cannot be filtered by"},
        {"in_context(\"run\")", "takes a context's whole name"},
        {"uri = \"a\",\"b\"", "is not a comparison"},
        {"state = DEAD", "is not a state"},
        {"near(\"x\")", "functions such as near()"},
    };
    struct txn *t = ((struct fixture *)*state)->txn;
    struct err err;
    add(t, METADATA_ARTIFACT, "a",
        json_quoted("{'uri': 'gs://b/a', 'state': 'LIVE', 'schemaTitle': 't.A', 'metadata': {'x': "
                    "1, 'auc': 0.1}}"));
    struct metadata_name b =
        add(t, METADATA_ARTIFACT, "b",
            json_quoted("{'uri': 'gs://b/b', 'labels': {'team': 'x'}, 'schemaTitle': 't.B', "
                        "'metadata': {'x': '1', 'auc': 0.9}}"));
    add(t, METADATA_ARTIFACT, "c",
        json_quoted(
            "{'displayName': 'C', 'metadata': {'x': true, 'input:k.j': 'é', 'deep': {'n': 7}}}"));
    assert_ok(
        metadata_add_member(t, add(t, METADATA_CONTEXT, "run", json_object()).text, b.text, &err));

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (strcmp(select_ids(t, cases[i][0]).text, cases[i][1]) != 0)
            fail_with("%s gave \"%s\"", cases[i][0], select_ids(t, cases[i][0]).text);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (!strstr(select_ids(t, refusals[i][0]).text, refusals[i][1]))
            fail_with("%s gave \"%s\"", refusals[i][0], select_ids(t, refusals[i][0]).text);
}

static void test_a_large_store_is_not_walked(void **state)
{
    static const char *const filters[] = {
        "uri = \"gs://b/old\"",
        "schema_title = \"t.Rare\" OR schema_title = \"t.Other\"",
        "metadata.n.number_value < -0.5",
        "metadata.word.string_value = \"old\" AND state = LIVE",
        ("in_context(\"" STORE "/contexts/run\") AND metadata.n.number_value < 1e9"),
    };
    struct txn *t = ((struct fixture *)*state)->txn;
    struct err err;
    struct metadata_name old =
        add(t, METADATA_ARTIFACT, "old",
            json_quoted("{'uri': 'gs://b/old', 'state': 'LIVE', 'schemaTitle': 't.Rare', "
                        "'metadata': {'n': -1, 'word': 'old'}}"));
    assert_ok(metadata_add_member(t, add(t, METADATA_CONTEXT, "run", json_object()).text, old.text,
                                  &err));
    struct metadata_name reader = add(t, METADATA_EXECUTION, NULL, json_object()), last;
    for (int i = 0; i < MANY; i++) {
        last = add(
            t, METADATA_ARTIFACT, NULL,
            json_pack("{ss ss s{si}}", "uri", "gs://b/new", "state", "LIVE", "metadata", "n", i));
        if (i < SUBGRAPH_MAX_COUNT)
            assert_ok(metadata_add_event(t, reader.text, METADATA_INPUT, last.text, NULL, &err));
    }
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        uint64_t steps = 0;
        sql_steps_count(t, &steps);
        assert_string_equal(select_ids(t, filters[i]).text, "old");
        sql_steps_stop(t);
        if (steps > 3 * MANY)
            fail_with("%s took %llu steps", filters[i], (unsigned long long)steps);
    }

    json_t *graph = subgraph_of_execution(t, reader.text, &err);
    assert_int_equal(json_array_size(json_object_get(graph, "events")), SUBGRAPH_MAX_COUNT);
    json_decref(graph);
    assert_ok(metadata_add_event(t, reader.text, METADATA_INPUT, last.text, NULL, &err));
    assert_fails(subgraph_of_execution(t, reader.text, &err), ERR_FAILED_PRECONDITION,
                 "1000 artifacts");
}

static void test_a_context_has_only_so_many_parents(void **state)
{
    struct txn *t = ((struct fixture *)*state)->txn;
    struct err err;
    struct metadata_name child = add(t, METADATA_CONTEXT, NULL, json_object()), parent;
    for (int i = 0; i < METADATA_MAX_PARENTS; i++) {
        parent = add(t, METADATA_CONTEXT, NULL, json_object());
        assert_ok(metadata_add_member(t, parent.text, child.text, &err));
    }
    assert_ok(metadata_add_member(t, parent.text, child.text, &err));
    parent = add(t, METADATA_CONTEXT, NULL, json_object());
    assert_invalid(metadata_add_member(t, parent.text, child.text, &err), "10 parents");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_what_filters_select, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_large_store_is_not_walked, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_context_has_only_so_many_parents, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
