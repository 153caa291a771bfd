#include "platform/executor/remote/whereabouts.h"
#include "platform/executor/wanted.h"
#include "support/backquoted.h"
#include "support/scratch.h"

static void names_are_found_wherever_they_are_written(void **state)
{
    static const struct {
        const char *text, *names; /* the latter with bars between */
    } cases[] = {
        {"gs://b/data.csv", "gs://b/data.csv"},
        {"/gcs/b//x/", "gs://b/x/"},
        {"--data=gs://b/day=1/a b.csv", "gs://b/day=1/a b.csv|gs://b/day=1/a"},
        {"cat /gcs/b/in>/gcs/c/out; ls", "gs://b/in|gs://c/out"},
        {"open('/gcs/b/a b.csv')", "gs://b/a b.csv|gs://b/a"},
        {"{\"payload\": \"{\\\"uri\\\": \\\"gs://b/x\\\"}\"}", "gs://b/x"},
        {" [gs://b/x,gs://b/y]", "gs://b/x|gs://b/y"},
        {" gs://b/part-[0-9]", "gs://b/part-[0-9]"},
        {" /gcs/b/part-$i.csv f'/gcs/b/{split}/x' /gcs/b/in/{i}", "gs://b/part-**|gs://b/in/**"},
        {" gs://b/%05d.rec gs://b/n%d", "gs://b/%05d.rec|gs://b/n%d|gs://b/n**"},
        {" /gcs/$BUCKET/x gs://{} /gcs/ gs:// /data/gcs/b/x ./gcs/b/x logs://b/x gs://B/x", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strset names = {0};
        wanted_by_text(slice_of(cases[i].text), &names);
        struct buf found = BUF_WITH_LIMIT(KIB);
        for (uint32_t n = 0; n < names.count; n++)
            buf_printf(&found, "%s%s", n ? "|" : "", names.items[n].data);
        assert_slice_is(buf_slice(&found), cases[i].names);
        buf_fini(&found);
        strset_fini(&names);
    }
}

static void note(struct whereabouts *w, const char *project, const char *node, const char *held)
{
    json_t *object = backquoted(held);
    whereabouts_note(w, project, node, object);
    json_decref(object);
}

static void nodes_rank_by_how_much_they_hold_of_what_a_gang_names(void **state)
{
    struct whereabouts w;
    whereabouts_init(&w, scratch_path("whereabouts").text);
    note(&w, "p", "small", "{`gs://b/x`: 1, `gs://b/other`: 1000}");
    note(&w, "p", "both", "{`gs://b/x`: 1, `gs://b/y`: 50}");
    note(&w, "p", "large", "{`gs://b/y`: 50}");
    note(&w, "q", "foreign", "{`gs://b/y`: 5000}");
    whereabouts_fini(&w);

    whereabouts_init(&w, scratch_path("whereabouts").text);
    json_t *args = backquoted("[`/gcs/b/x`, `--y=gs://b/y`]");
    struct replica_plan replica = {.args = args};
    struct gang_plan plan = {.project_id = "p", .replicas = &replica, .replica_count = 1};
    json_t *ranking = whereabouts_rank(&w, &plan);
    assert_json_is(ranking, "[`both`, `large`, `small`]");
    plan.project_id = "r";
    assert_null(whereabouts_rank(&w, &plan));
    json_decref(ranking);
    json_decref(args);
    whereabouts_fini(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_found_wherever_they_are_written),
        cmocka_unit_test(nodes_rank_by_how_much_they_hold_of_what_a_gang_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
