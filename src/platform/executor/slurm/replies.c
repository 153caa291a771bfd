#include "platform/executor/slurm/replies.h"

#include <math.h>

#include "base/macros.h"

#define MOST_DIGITS 9
#define ALLOCATION_FAILURE "Unable to allocate resources: "
#define SUBMISSION_FAILURE "Batch job submission failed: "

static bool take_count(struct slice *text, unsigned *count)
{
    size_t digits = 0;
    for (*count = 0; digits < text->size && text->data[digits] >= '0' && text->data[digits] <= '9';
         digits++) {
        if (digits == MOST_DIGITS)
            return false;
        *count = *count * 10 + (unsigned)(text->data[digits] - '0');
    }
    *text = slice_from(*text, digits);
    return digits > 0;
}

/* What follows the first `mark`, if there is one. */
static bool find(struct slice text, const char *mark, struct slice *rest)
{
    const char *found = text.size ? memmem(text.data, text.size, mark, strlen(mark)) : NULL;
    if (found)
        *rest = slice_between(found + strlen(mark), text.data + text.size);
    return found;
}

static bool has(struct slice text, const char *mark)
{
    return find(text, mark, &text);
}

double reply_seconds(struct slice text)
{
    unsigned days = 0, part;
    if (!take_count(&text, &part))
        return INFINITY;
    if (slice_take_prefix(&text, SLICE("-")) && (days = part, !take_count(&text, &part)))
        return INFINITY;
    double seconds = part;
    for (int i = 0; i < 2 && slice_take_prefix(&text, SLICE(":")); i++) {
        if (!take_count(&text, &part))
            return INFINITY;
        seconds = seconds * 60 + part;
    }
    return text.size ? INFINITY : days * 86400.0 + seconds;
}

static struct slice take_field(struct slice *line)
{
    return slice_trim(slice_take_until(line, '|'));
}

/* A state that a later release adds is taken for one more way of waiting. */
static enum job_phase phase_of(struct slice state)
{
    static const struct {
        const char *name;
        enum job_phase phase;
    } states[] = {
        {"RUNNING", JOB_RUNNING},   {"RESIZING", JOB_RUNNING},    {"SIGNALING", JOB_RUNNING},
        {"STOPPED", JOB_SUSPENDED}, {"SUSPENDED", JOB_SUSPENDED}, {"COMPLETING", JOB_GONE},
        {"COMPLETED", JOB_GONE},    {"CANCELLED", JOB_GONE},      {"FAILED", JOB_GONE},
        {"TIMEOUT", JOB_GONE},      {"NODE_FAIL", JOB_GONE},      {"PREEMPTED", JOB_GONE},
        {"BOOT_FAIL", JOB_GONE},    {"DEADLINE", JOB_GONE},       {"OUT_OF_MEMORY", JOB_GONE},
        {"STAGE_OUT", JOB_GONE},    {"REVOKED", JOB_GONE},
    };
    for (size_t i = 0; i < COUNT_OF(states); i++)
        if (slice_is_word(state, states[i].name))
            return states[i].phase;
    return JOB_PENDING;
}

bool reply_job(struct slice line, struct job_line *job)
{
    job->id = take_field(&line);
    job->name = take_field(&line);
    job->user = take_field(&line);
    struct slice state = take_field(&line), left = take_field(&line), limit = take_field(&line);
    job->phase = phase_of(state);
    job->limit_seconds = reply_seconds(limit);
    /* A job that has passed its limit has INVALID seconds left. */
    job->seconds_left = slice_is_word(left, "INVALID") ? 0 : reply_seconds(left);
    job->reason = slice_trim(line);
    if (slice_is_word(state, "CONFIGURING"))
        job->reason = SLICE("Configuring");
    struct slice digits = job->id;
    return take_count(&digits, &(unsigned){0}) && !digits.size && job->name.size && limit.size;
}

bool reply_node(struct slice line, struct node_line *node)
{
    node->name = take_field(&line);
    node->partition = take_field(&line);
    node->is_default = slice_take_suffix(&node->partition, SLICE("*"));
    struct slice cpus = take_field(&line), memory = take_field(&line);
    node->most_seconds = reply_seconds(take_field(&line));
    node->default_seconds = fmin(reply_seconds(take_field(&line)), node->most_seconds);
    node->resources = take_field(&line);
    unsigned mib;
    if (!take_count(&cpus, &node->cpus) || !take_count(&memory, &mib))
        return false;
    node->memory_bytes = mib > 1 ? mib * (uint64_t)MIB : 0; /* RealMemory is 1 unless it is set */
    return node->name.size && node->partition.size && node->cpus;
}

/* Commas between brackets list sockets. */
static struct slice take_resource(struct slice *list)
{
    size_t size = 0;
    for (bool is_inside = false; size < list->size && (is_inside || list->data[size] != ',');
         size++)
        is_inside = list->data[size] == '(' || (is_inside && list->data[size] != ')');
    struct slice item = {list->data, size};
    *list = slice_from(*list, MIN(size + 1, list->size));
    return slice_take_until(&item, '(');
}

bool reply_next_gpus(struct slice *resources, struct slice *type, unsigned *count)
{
    while (resources->size) {
        struct slice rest = take_resource(resources);
        slice_take_prefix(&rest, SLICE("gres:"));
        slice_take_prefix(&rest, SLICE("gres/"));
        if (!slice_take_prefix(&rest, SLICE("gpu:")))
            continue;
        const char *colon = memrchr(rest.data, ':', rest.size);
        *type = slice_between(rest.data, colon ? colon : rest.data);
        rest = slice_from(rest, type->size + (colon != NULL));
        if (take_count(&rest, count) && !rest.size && *count)
            return true;
    }
    return false;
}

/* The first that a line holds counts. */
static const struct {
    const char *mark;
    enum trouble trouble;
} troubles[] = {
    {": Out Of Memory", TROUBLE_MEMORY},
    {"Node failure on", TROUBLE_NODE},
    {"DUE TO NODE FAILURE", TROUBLE_NODE},
    {"DUE TO TIME LIMIT", TROUBLE_EVICTED},
    {"DUE TO PREEMPTION", TROUBLE_EVICTED},
    {"has been revoked", TROUBLE_EVICTED},
    {"Force Terminated job", TROUBLE_EVICTED},
    {"Force Terminated JobId", TROUBLE_EVICTED},
    {"Expired or invalid job", TROUBLE_EVICTED},
    {"already completing or completed", TROUBLE_EVICTED},
    {"Unable to contact slurm controller", TROUBLE_UNREACHABLE},
    {"Socket timed out", TROUBLE_UNREACHABLE},
    {"Zero Bytes were transmitted", TROUBLE_UNREACHABLE},
    {"in standby mode", TROUBLE_UNREACHABLE},
    {"uthentication", TROUBLE_UNREACHABLE},
    {"Munge encode failed", TROUBLE_UNREACHABLE},
    {"Could not establish a configuration source", TROUBLE_UNREACHABLE},
    {"MaxSubmit", TROUBLE_FULL},
    {"GrpSubmit", TROUBLE_FULL},
    {"temporarily unavailable", TROUBLE_FULL},
    {"submissions disabled", TROUBLE_FULL},
    {"Required partition not available", TROUBLE_FULL},
    {"Required node not available", TROUBLE_FULL},
    {"launch failed", TROUBLE_LAUNCH},
    {"Task launch for", TROUBLE_LAUNCH},
    {"boot of the nodes", TROUBLE_LAUNCH},
    {ALLOCATION_FAILURE, TROUBLE_REFUSED},
    {SUBMISSION_FAILURE, TROUBLE_REFUSED},
    {"Unable to create step", TROUBLE_REFUSED},
    {"unrecognized option", TROUBLE_REFUSED},
    {"execve()", TROUBLE_REFUSED},
    {"sudo: ", TROUBLE_REFUSED},
    {"setpriv: ", TROUBLE_REFUSED},
    {": task ", TROUBLE_TASK},
    {": tasks ", TROUBLE_TASK},
    {"error: ", TROUBLE_OTHER},
};

static struct slice without_speaker(struct slice line)
{
    if (!find(line, ALLOCATION_FAILURE, &line) && !find(line, SUBMISSION_FAILURE, &line) &&
        !find(line, "error: ", &line))
        slice_take_prefix(&line, SLICE("srun: "));
    return line;
}

static void note_trouble(struct story *story, struct slice line)
{
    size_t i = 0;
    while (i < COUNT_OF(troubles) && !has(line, troubles[i].mark))
        i++;
    if (i == COUNT_OF(troubles) ? !story->trouble : troubles[i].trouble > story->trouble) {
        story->trouble = i == COUNT_OF(troubles) ? TROUBLE_NONE : troubles[i].trouble;
        story->words = without_speaker(line);
    }
    struct slice number;
    unsigned task;
    if (story->task < 0 && (find(line, ": task ", &number) || find(line, ": tasks ", &number)) &&
        take_count(&number, &task))
        story->task = (int)task;
}

struct story reply_story(struct slice text)
{
    struct story story = {.words = SLICE(""), .task = -1, .last_words = SLICE("")};
    while (text.size) {
        struct slice line = slice_trim(slice_take_until(&text, '\n'));
        if (slice_equal(line, SLICE(ARRIVAL_LINE)))
            story.arrivals++;
        else if (!has(line, "***") && slice_take_prefix(&line, SLICE("error: ")))
            story.last_words = line;
        else if (has(line, "queued and waiting"))
            story.has_queued = true;
        else if (line.size && !slice_starts_with(line, SLICE("warning: ")) &&
                 !has(line, "step creation") && !has(line, "unable to resolve host"))
            note_trouble(&story, line);
    }
    return story;
}
