#include "platform/executor/kubernetes/outlook.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/kubernetes/manifest.h"

#define INDEX_NOTE "batch.kubernetes.io/job-completion-index"
#define MOST_POSTS 65536
#define PULL_SECONDS 300 /* for which the kubelet may go on trying */
#define BY_SIGNAL 128    /* and the signal's number */

/* Of all that is found, the gravest is told. */
enum gravity {
    IS_UP,
    IS_STARTING,
    IS_UNMADE,
    IS_UNSCHEDULED,
    HAS_LEFT, /* as outposts do, one by one, when their replicas have ended */
    HAS_VANISHED,
    IS_LOST,
    HAS_FAILED,
    IS_EVICTED,
};

static const enum cluster_state states[] = {
    [IS_UP] = CLUSTER_PLACED,        [IS_STARTING] = CLUSTER_WAITING,
    [IS_UNMADE] = CLUSTER_WAITING,   [IS_UNSCHEDULED] = CLUSTER_WAITING,
    [HAS_LEFT] = CLUSTER_LOST,       [HAS_VANISHED] = CLUSTER_LOST,
    [IS_LOST] = CLUSTER_LOST,        [HAS_FAILED] = CLUSTER_FAILED,
    [IS_EVICTED] = CLUSTER_EVICTING,
};

/* What registries and container runtimes say where another try would fare no better. */
static const char *const final_words[] = {
    "not found", "manifest unknown",     "denied",        "unauthorized",
    "forbidden", "authorization failed", "no basic auth", "no match for platform"};

struct inquest {
    struct sighting *sighting;
    struct outlook_times times;
    enum gravity gravity;
    struct lead lead;
    const char *name; /* of what is being looked at */
    int post;
    size_t scheduled;
    int64_t first_scheduled_us;
};

/* Says whether it is now the gravest. */
PRINTF_LIKE(3) static bool find(struct inquest *q, enum gravity gravity, const char *format, ...)
{
    if (gravity <= q->gravity)
        return false;
    struct sighting *s = q->sighting;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->reason, sizeof s->reason, format, arguments);
    va_end(arguments);
    s->reason[text_utf8_prefix(slice_of(s->reason))] = '\0';
    s->post = q->post;
    s->is_out_of_memory = false;
    q->gravity = gravity;
    q->lead = (struct lead){gravity == IS_UNSCHEDULED || gravity == HAS_LEFT ? NULL : q->name};
    return true;
}

static bool is(const json_t *object, const char *path, const char *text)
{
    return strcmp(kube_text(object, path), text) == 0;
}

static int number_in(const json_t *object, const char *note)
{
    long number = strtol(json_get_string(kube_get(object, "metadata.annotations"), note), NULL, 10);
    return (int)CLAMP(number, 0, MOST_POSTS);
}

static int post_of_pod(const json_t *pod)
{
    return number_in(pod, FIRST_POST_NOTE) + number_in(pod, INDEX_NOTE);
}

static const json_t *condition_of(const json_t *object, const char *type, const char *status)
{
    const json_t *conditions = kube_get(object, "status.conditions");
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        if (is(condition, "type", type) && is(condition, "status", status))
            return condition;
    }
    return NULL;
}

static int64_t time_of(const struct inquest *q, const json_t *object, const char *path)
{
    int64_t time_us;
    return timestamp_parse(slice_of(kube_text(object, path)), &time_us) ? time_us : q->times.now_us;
}

static bool has_lasted(const struct inquest *q, int64_t since_us, double seconds)
{
    return (double)(q->times.now_us - since_us) / SECOND_US > seconds;
}

static bool is_final(const char *message)
{
    for (size_t i = 0; i < COUNT_OF(final_words); i++)
        if (strcasestr(message, final_words[i]))
            return true;
    return false;
}

/* The kubelet's messages name the image again and again, and have the cause at their end. */
static const char *tail_of(const char *message)
{
    const size_t room = 240;
    for (const char *colon; strlen(message) > room && (colon = strstr(message, ": "));)
        message = colon + 2;
    return message;
}

static void judge_waiting(struct inquest *q, const json_t *pod, const json_t *container)
{
    const json_t *state = kube_get(container, "state.waiting");
    const char *message = kube_text(state, "message"), *image = kube_text(container, "image");
    bool is_pulling =
        is(state, "reason", "ErrImagePull") || is(state, "reason", "ImagePullBackOff");
    if (is(state, "reason", "ErrImageNeverPull"))
        find(q, HAS_FAILED, "the image %s is not on its node %s", image,
             kube_text(pod, "spec.nodeName"));
    else if (is(state, "reason", "InvalidImageName") ||
             (is_pulling && (is_final(message) ||
                             has_lasted(q, time_of(q, pod, "status.startTime"), PULL_SECONDS))))
        find(q, HAS_FAILED, "the image %s could not be pulled: %s", image, tail_of(message));
    else if (*message && find(q, IS_UNMADE, "Kubernetes says %s: %s", kube_text(state, "reason"),
                              tail_of(message)))
        q->lead.subject = NULL;
}

static void judge_ended(struct inquest *q, const json_t *container)
{
    const json_t *state = kube_get(container, "state.terminated");
    const char *name = kube_text(container, "name");
    bool is_outpost = strcmp(name, OUTPOST_CONTAINER) == 0, is_told;
    json_int_t code = json_integer_value(json_object_get(state, "exitCode"));
    if (code == 0) {
        if (is_outpost)
            find(q, HAS_LEFT, "its pod %s has ended", q->name);
        return;
    }
    if (code > BY_SIGNAL && is(state, "reason", "OOMKilled")) {
        if (find(q, IS_LOST, "Kubernetes killed it at its memory limit"))
            q->sighting->is_out_of_memory = true;
        return;
    }
    if (*kube_text(state, "message"))
        is_told = find(q, code > BY_SIGNAL ? IS_LOST : HAS_FAILED,
                       "the container %s of its pod %s failed: %s", name, q->name,
                       tail_of(kube_text(state, "message")));
    else
        is_told = find(q, code > BY_SIGNAL && is_outpost ? IS_LOST : HAS_FAILED,
                       "the container %s of its pod %s exited with status %lld", name, q->name,
                       (long long)code);
    if (is_told)
        q->lead.container = name;
}

/* Returns how many have not started. */
static size_t judge_containers(struct inquest *q, const json_t *pod, const json_t *containers)
{
    size_t waiting = 0;
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const json_t *container = json_array_get(containers, i);
        if (kube_get(container, "state.terminated"))
            judge_ended(q, container);
        else if (!kube_get(container, "state.running") && ++waiting)
            judge_waiting(q, pod, container);
    }
    return waiting;
}

/* Says whether Kubernetes has taken the pod away, whatever its containers then did. */
static bool judge_removal(struct inquest *q, const json_t *pod)
{
    const json_t *disruption = condition_of(pod, "DisruptionTarget", "True");
    const char *message = kube_text(disruption, "message");
    if (is(disruption, "reason", "PreemptionByScheduler") ||
        is(disruption, "reason", "EvictionByEvictionAPI"))
        find(q, IS_EVICTED, "Kubernetes has evicted its pod %s (%s)", q->name, message);
    else if (disruption)
        find(q, IS_LOST, "Kubernetes has ended its pod %s (%s)", q->name, message);
    else if (kube_get(pod, "metadata.deletionTimestamp"))
        find(q, IS_EVICTED, "its pod %s was deleted", q->name);
    else if (is(pod, "status.phase", "Failed") && *kube_text(pod, "status.reason"))
        find(q, IS_LOST, "Kubernetes has ended its pod %s (%s: %s)", q->name,
             kube_text(pod, "status.reason"), kube_text(pod, "status.message"));
    else
        return false;
    return true;
}

static void judge_pod(struct inquest *q, const json_t *pod)
{
    q->name = kube_text(pod, "metadata.name");
    q->post = post_of_pod(pod);
    if (is(pod, "status.phase", "Succeeded")) { /* whoever tidies it away evicts nothing */
        find(q, HAS_LEFT, "its pod %s has ended", q->name);
        return;
    }
    if (judge_removal(q, pod))
        return;
    const char *node = kube_text(pod, "spec.nodeName");
    if (!*node) {
        const char *why = kube_text(condition_of(pod, "PodScheduled", "False"), "message");
        const char *end = strstr(why, " preemption: "); /* which says the same again */
        struct slice cause = end ? slice_between(why, end) : slice_of(why);
        slice_take_suffix(&cause, SLICE("."));
        if (cause.size)
            find(q, IS_UNSCHEDULED, "Kubernetes says %.*s", (int)cause.size, cause.data);
        else
            find(q, IS_STARTING, "Kubernetes has not yet chosen its nodes");
        return;
    }
    q->scheduled++;
    int64_t since_us = time_of(q, condition_of(pod, "PodScheduled", "True"), "lastTransitionTime");
    q->first_scheduled_us = MIN(q->first_scheduled_us, since_us);
    const json_t *containers = kube_get(pod, "status.containerStatuses");
    judge_containers(q, pod, kube_get(pod, "status.initContainerStatuses"));
    if (judge_containers(q, pod, containers) || !json_array_size(containers))
        find(q, IS_STARTING, "its pod is starting on %s", node);
}

/* Lists of indexes are like "1,3-5". */
static bool is_listed(const char *list, int index)
{
    for (char *end; *list; list = end + 1) {
        long low = strtol(list, &end, 10), high = *end == '-' ? strtol(end + 1, &end, 10) : low;
        if (low <= index && index <= high)
            return true;
        if (*end != ',')
            break;
    }
    return false;
}

/* Returns how many posts it stands for. `has_pod` is by post. */
static int judge_job(struct inquest *q, const json_t *job, const bool *has_pod)
{
    q->name = kube_text(job, "metadata.name");
    int first = number_in(job, FIRST_POST_NOTE);
    int count = (int)CLAMP(json_integer_value(kube_get(job, "spec.completions")), 0, MOST_POSTS);
    for (int index = 0; index < count; index++) {
        q->post = first + index;
        if (has_pod[q->post])
            continue;
        if (is_listed(kube_text(job, "status.completedIndexes"), index))
            find(q, HAS_LEFT, "its pod has ended");
        else if (is_listed(kube_text(job, "status.failedIndexes"), index) ||
                 condition_of(job, "Failed", "True"))
            find(q, HAS_VANISHED, "its pod, of the Job %s, has gone", q->name);
        else if (json_is_true(kube_get(job, "spec.suspend")))
            find(q, IS_UNMADE, "its Job is suspended, as by a queue that has not admitted it");
        else
            find(q, IS_UNMADE, "Kubernetes has not yet made its pods");
    }
    return count;
}

struct lead outlook_of_gang(const json_t *jobs, const json_t *pods, struct outlook_times times,
                            struct sighting *sighting)
{
    struct inquest q = {sighting, times, .first_scheduled_us = times.now_us};
    bool has_pod[2 * MOST_POSTS + 1] = {0};
    for (size_t i = 0; i < json_array_size(pods); i++) {
        judge_pod(&q, json_array_get(pods, i));
        has_pod[q.post] = true;
    }
    int64_t found = 0;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        found += judge_job(&q, json_array_get(jobs, i), has_pod);
    int wanted = number_in(json_array_get(jobs, 0), POST_COUNT_NOTE);

    /* Two gangs that each held a part of what both need would wait for ever. */
    bool waits = q.gravity == IS_UNMADE || q.gravity == IS_UNSCHEDULED;
    if (waits && q.scheduled && q.scheduled < (size_t)wanted && times.gang_seconds > 0 &&
        has_lasted(&q, q.first_scheduled_us, times.gang_seconds))
        find(&q, IS_EVICTED, "only %zu of its %d pods found a node in %.0f s", q.scheduled, wanted,
             times.gang_seconds);
    sighting->state = states[q.gravity];
    if (q.gravity > HAS_LEFT || (wanted && found >= wanted))
        return q.lead;
    sighting->state = CLUSTER_UNKNOWN;
    sighting->post = -1;
    return (struct lead){0};
}
