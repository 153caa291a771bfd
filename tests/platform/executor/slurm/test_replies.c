/* Reading what Slurm prints, in the wordings of old releases and new. */
#include <math.h>

#include "platform/executor/slurm/sinfo.h"
#include "support/test.h"

#define assert_text(slice, text) require(slice_equal(slice, slice_of(text)))

static void times_have_days_or_not_and_words_are_no_limit(void **state)
{
    require(reply_seconds(SLICE("0:07")) == 7);
    require(reply_seconds(SLICE("10:00")) == 600);
    require(reply_seconds(SLICE("1:00:01")) == 3601);
    require(reply_seconds(SLICE("2-01:00:01")) == 2 * 86400 + 3601);
    const char *const words[] = {"UNLIMITED", "infinite", "NOT_SET", "n/a", "", "1:", "9999999999"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        require(isinf(reply_seconds(slice_of(words[i]))));
}

static void a_jobs_reason_may_hold_anything(void **state)
{
    struct job_line job;
    require(reply_job(SLICE("12|ty-a|ada|PENDING|5:00|5:00|ReqNodeNotAvail, a|b\r"), &job));
    assert_text(job.reason, "ReqNodeNotAvail, a|b");
    require(job.phase == JOB_PENDING && job.limit_seconds == 300);
    require(reply_job(SLICE("12|ty-a|ada|RUNNING|INVALID|5:00|None"), &job));
    require(job.phase == JOB_RUNNING && job.seconds_left == 0);
    require(reply_job(SLICE("12|ty-a|ada|NEW_STATE|5:00|5:00|None"), &job));
    require(job.phase == JOB_PENDING);
    require(!reply_job(SLICE("CLUSTER: north"), &job));
    require(!reply_job(SLICE("12 --uid=0|ty-a|ada|RUNNING|5:00|5:00|None"), &job));
}

static void nodes_count_once_and_only_where_a_rule_reaches(void **state)
{
    struct sinfo nodes = {0};
    sinfo_parse(&nodes, SLICE("a1|main*|32|128000|2-00:00:00|1:00:00|(null)\n"
                              "a1|short|32|128000|30:00|n/a|(null)\n"
                              "a2|main*|32|128000|2-00:00:00|1:00:00|(null)\n"
                              "g1|gpu|64|1|infinite|n/a|shard:8,gpu:l4:2(S:0,1),gpu:t4:1(S:1)\n"
                              "g2|gpu|64|1|infinite|n/a|gpu:4\n"
                              "x1|others|8|1000|infinite|n/a|(null)\n"));
    struct machine_rule rules[] = {{.accelerator = "NVIDIA_L4", .gpu = "l4", .partition = "gpu"},
                                   {.partition = "short,main", .time_limit_minutes = 600},
                                   {0}};
    size_t count;
    struct node_shape *shapes = sinfo_shapes(&nodes, &(struct slurm_config){rules, 3}, &count);
    require(count == 2 && shapes[0].count == 2 && shapes[0].memory_bytes == 128000 * MIB);
    require(shapes[1].count == 1 && shapes[1].accelerator_count == 2);
    require(!sinfo_counts_memory(&nodes, &rules[0]) && shapes[1].memory_bytes > 64 * GIB);
    require(isinf(sinfo_limit_seconds(&nodes, &rules[0])));
    require(sinfo_limit_seconds(&nodes, &rules[1]) == 1800);
    require(sinfo_limit_seconds(&nodes, &rules[2]) == 3600);
    assert_text(sinfo_node_named(&nodes, &rules[2], SLICE("a2.example.org")), "a2");
    assert_text(sinfo_node_named(&nodes, &rules[2], SLICE("x1")), "");
    struct words but = {(const char *[]){"a2"}, 1};
    require(sinfo_room_for(&nodes, &rules[1], &(struct post){.cpus = 10}, &but) == 3);
    free(shapes);
    sinfo_fini(&nodes);
}

static void the_weightiest_trouble_is_told(void **state)
{
    static const struct {
        const char *text, *words;
        enum trouble trouble;
        int task;
    } cases[] = {
        {"srun: job 4 queued and waiting for resources\nwarning: Socket timed out\n", "",
         TROUBLE_NONE, -1},
        {"srun: Job 7 step creation temporarily disabled, retrying (Requested nodes are busy)\n"
         "srun: Step created for StepId=7.1",
         "Step created for StepId=7.1", TROUBLE_NONE, -1},
        {"srun: error: invalid partition specified: x\n"
         "srun: error: Unable to allocate resources: Invalid partition name specified\n",
         "Invalid partition name specified", TROUBLE_REFUSED, -1},
        {"sbatch: error: QOSMaxSubmitJobPerUserLimit\n"
         "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy\n",
         "QOSMaxSubmitJobPerUserLimit", TROUBLE_FULL, -1},
        {"srun: error: Unable to allocate resources: Unable to contact slurm controller (x)",
         "Unable to contact slurm controller (x)", TROUBLE_UNREACHABLE, -1},
        {"srun: error: n1: tasks 2-3: Killed\nsrun: error: n2: task 0: Killed\n",
         "n1: tasks 2-3: Killed", TROUBLE_TASK, 2},
        {"srun: error: n1: task 1: Out Of Memory\n", "n1: task 1: Out Of Memory", TROUBLE_MEMORY,
         1},
        {"[2026-01-01T00:00:00.000] error: *** STEP 9.0 ON n1 CANCELLED DUE TO TIME LIMIT ***\n",
         "*** STEP 9.0 ON n1 CANCELLED DUE TO TIME LIMIT ***", TROUBLE_EVICTED, -1},
        {"srun: Force Terminated job 9\nsrun: error: Node failure on n2\n", "Node failure on n2",
         TROUBLE_NODE, -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct story story = reply_story(slice_of(cases[i].text));
        assert_text(story.words, cases[i].words);
        require(story.trouble == cases[i].trouble && story.task == cases[i].task);
    }
    struct story ours = reply_story(SLICE(ARRIVAL_LINE "\nerror: Socket timed out\n" ARRIVAL_LINE));
    require(ours.arrivals == 2 && !ours.trouble);
    assert_text(ours.last_words, "Socket timed out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_have_days_or_not_and_words_are_no_limit),
        cmocka_unit_test(a_jobs_reason_may_hold_anything),
        cmocka_unit_test(nodes_count_once_and_only_where_a_rule_reaches),
        cmocka_unit_test(the_weightiest_trouble_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
