/* Whatever Slurm's commands print, what is read from it lies within it. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "platform/executor/slurm/sinfo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_within(struct slice part, struct slice whole)
{
    assert(!part.size ||
           (part.data >= whole.data && part.data + part.size <= whole.data + whole.size));
}

static void check_nodes(struct slice text)
{
    struct machine_rule rules[] = {{.accelerator = "NVIDIA_L4", .partition = "gpu,main"}, {0}};
    struct sinfo nodes = {0};
    sinfo_parse(&nodes, text);
    size_t count, sum = 0;
    struct node_shape *shapes = sinfo_shapes(&nodes, &(struct slurm_config){rules, 2}, &count);
    for (size_t i = 0; i < count; i++) {
        assert(shapes[i].count && shapes[i].cpus >= 1 && shapes[i].memory_bytes);
        sum += shapes[i].count;
    }
    assert(sum <= nodes.count && sinfo_limit_seconds(&nodes, rules) >= 0);
    free(shapes);
    sinfo_fini(&nodes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct job_line job;
    if (reply_job(text, &job)) {
        assert(job.seconds_left >= 0 && job.limit_seconds >= 0);
        check_within(job.name, text);
        for (size_t i = 0; i < job.id.size; i++) /* it goes into an option */
            assert(job.id.data[i] >= '0' && job.id.data[i] <= '9');
    }
    struct story story = reply_story(text);
    check_within(story.words, text);
    check_within(story.last_words, text);
    assert(story.task >= -1);
    check_nodes(text);
    return 0;
}
