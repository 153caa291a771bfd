/* The paths that are found in a job's command. */
#include "platform/control/lineage/mentions.h"
#include "support/messages.h"

static void test_paths_and_what_their_flags_say(void **state)
{
    /* < is read, > is written, and ? is either. */
    static const char *const cases[][2] = {
        {"{'args': ['gs://b/x/', '/gcs/b/x', '/tmp/y', 'gs://', '--lr=1']}", "?gs://b/x"},
        {"{'args': ['--train-data', 'gs://b/a b.csv', 'gs://b/c']}", "<gs://b/a b.csv?gs://b/c"},
        {"{'args': ['--output_data=/gcs/b/o', '--layout=gs://b/k=v']}", ">gs://b/o?gs://b/k=v"},
        {"{'args': ['--inputs=gs://b/1,gs://b/2']}", "<gs://b/1<gs://b/2"},
        {"{'command': ['train', 'gs://b/*.csv', '--out'], 'args': ['gs://b/m']}",
         "?gs://b/*.csv>gs://b/m"},
        {"{'command': ['sh', '-c', 'sort </gcs/b/i >> /gcs/b/o; ls /gcs/b/$X']}",
         "<gs://b/i>gs://b/o"},
        {"{'command': ['sh', '-c', 'fit --data=/gcs/b/i --fast']}", "<gs://b/i"},
        {"{'command': ['sh', '-c', 'DATA=/gcs/b/i python fit.py']}", "<gs://b/i"},
        {"{'command': ['sh', '-c', '/gcs/b/run.sh --fast']}", "?gs://b/run.sh"},
        {"{'env': [{'name': 'DATA_URI', 'value': 'gs://b/d'}, {'name': 'EMPTY'},"
         "{'name': 'TRAINYARD_SOURCE', 'value': 'gs://b/code'}]}",
         "<gs://b/d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *task = json_quoted(cases[i][0]);
        struct mentions m = {0};
        struct buf found = BUF_WITH_LIMIT(KIB);
        mentions_gather(&m, task);
        for (size_t j = 0; j < m.count; j++)
            buf_printf(&found, "%c%s", "?<>"[m.items[j].hint], m.items[j].uri);
        assert_string_equal(buf_string(&found), cases[i][1]);
        buf_fini(&found);
        mentions_fini(&m);
        json_decref(task);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_paths_and_what_their_flags_say)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
