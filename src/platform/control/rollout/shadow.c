#include "platform/control/rollout/shadow.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/checksum.h"
#include "base/mem.h"
#include "base/strset.h"
#include "base/thread.h"
#include "platform/control/rollout/prediction.h"
#include "platform/control/rollout/spread.h"

#define ROUND_MS 25
#define SAMPLES_IN_A_ROUND 32
#define LEAST_FRACTION 1e-4
#define INSTANCES_OF_A_REQUEST 16 /* so that one large caller does not speak for all */
#define MAX_ANSWER_BYTES (16 * MIB)
#define MAX_SEEN (4 * SPREAD_MAX_PAIRS)
#define REPEATS_THAT_EXHAUST 200 /* in a row, after which no new instance is expected */
#define FOREIGN_REQUESTS 50      /* with no pair yet, after which the check does not apply */
#define TOLERATED_GARBLED 0.05

struct shadow {
    struct router *router;
    struct rollout rollout;
    pthread_t thread;
    atomic_bool is_stopping, has_stopped;

    pthread_mutex_t lock;
    struct finding finding;

    /* The thread's own. */
    struct spread *spread;
    struct strset seen; /* checksums of instances */
    size_t sample_count;
    uint64_t repeats, foreign, compared, garbled;
};

static struct checksum_text fingerprint(const json_t *instance)
{
    char *text = json_dumps(instance, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    uint64_t checksum = text ? checksum_of(text, strlen(text)) : 0;
    free(text);
    return checksum_format(checksum);
}

static bool is_new(const struct shadow *s, const json_t *instance)
{
    return strset_find(&s->seen, slice_of(fingerprint(instance).text)) == STRSET_NONE;
}

/* Whether it answered with success. Failures are for the other checks to find. */
static bool ask(struct shadow *s, enum side side, const struct sample *sample, size_t count,
                json_t **predictions)
{
    const char *id = s->rollout.sides[side].id;
    if (strcmp(sample->model, id) == 0) { /* it has given its answer already */
        *predictions = sample->status == 200 ? predictions_parse(sample->response, count) : NULL;
        return sample->status == 200;
    }
    struct err err;
    struct buf response = BUF_WITH_LIMIT(MAX_ANSWER_BYTES);
    unsigned status = 0;
    bool ok =
        router_ask(s->router, s->rollout.endpoint, id, sample->request, &status, &response, &err) &&
        status == 200;
    *predictions = ok ? predictions_parse(buf_slice(&response), count) : NULL;
    buf_fini(&response);
    return ok;
}

static void add_pairs(struct shadow *s, const json_t *instances, size_t count,
                      json_t *const predictions[SIDES])
{
    s->compared++;
    s->garbled += !predictions[SIDE_NEW];
    for (size_t i = 0; i < count; i++) {
        uint32_t known = s->seen.count;
        strset_add(&s->seen, slice_of(fingerprint(json_array_get(instances, i)).text));
        if (s->seen.count > known && predictions[SIDE_NEW])
            spread_add(s->spread, json_array_get(predictions[SIDE_OLD], i),
                       json_array_get(predictions[SIDE_NEW], i));
    }
}

static void compare(struct shadow *s, const struct sample *sample, const json_t *instances)
{
    size_t total = json_array_size(instances), count = MIN(total, INSTANCES_OF_A_REQUEST);
    bool has_news = false;
    for (size_t i = 0; i < count && !has_news; i++)
        has_news = is_new(s, json_array_get(instances, i));
    s->repeats = has_news ? 0 : s->repeats + 1;

    json_t *predictions[SIDES] = {0};
    if (has_news && ask(s, SIDE_OLD, sample, total, &predictions[SIDE_OLD])) {
        s->foreign += !predictions[SIDE_OLD];
        if (predictions[SIDE_OLD] && ask(s, SIDE_NEW, sample, total, &predictions[SIDE_NEW]))
            add_pairs(s, instances, count, predictions);
    }
    json_decref(predictions[SIDE_OLD]);
    json_decref(predictions[SIDE_NEW]);
}

static bool is_full(const struct shadow *s)
{
    return spread_count(s->spread) == SPREAD_MAX_PAIRS || s->seen.count >= MAX_SEEN;
}

static void take_sample(void *context, const struct sample *sample)
{
    struct shadow *s = context;
    if (++s->sample_count > SAMPLES_IN_A_ROUND || s->is_stopping || is_full(s))
        return;
    json_t *body =
        json_loadb(sample->request.data, sample->request.size, JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *instances = json_object_get(body, "instances");
    if (json_array_size(instances))
        compare(s, sample, instances);
    else
        s->foreign += sample->status < 400;
    json_decref(body);
}

static struct finding conclude(struct shadow *s)
{
    const struct standards *standards = &s->rollout.plan.standards;
    bool is_complete = is_full(s) || s->repeats >= REPEATS_THAT_EXHAUST;
    if (bounds_of_share(s->garbled, s->compared, standards->alarm_risk).low > TOLERATED_GARBLED ||
        (is_complete && 2 * s->garbled > s->compared))
        return finding_of(STANDING_WORSE,
                          "the new version's answer lacked a prediction for each instance in %llu "
                          "of %llu requests that the old one answered in full",
                          (unsigned long long)s->garbled, (unsigned long long)s->compared);
    if (s->compared == 0 && s->foreign >= FOREIGN_REQUESTS)
        return finding_of(STANDING_UNCHECKED, "the traffic is not instances and predictions");
    return spread_judge(s->spread, standards, is_complete);
}

static void *run(void *argument)
{
    struct shadow *s = argument;
    const char *endpoint = s->rollout.endpoint;
    for (double fraction = 1; !s->is_stopping && !is_full(s);) {
        router_open_tap(s->router, endpoint, TAP_ROLLOUT, fraction);
        poll(NULL, 0, ROUND_MS);
        s->sample_count = 0;
        uint64_t dropped = router_drain_tap(s->router, endpoint, TAP_ROLLOUT, take_sample, s);
        double surplus = (double)(s->sample_count + dropped) / SAMPLES_IN_A_ROUND;
        fraction = CLAMP(fraction / MAX(surplus, 0.5), LEAST_FRACTION, 1);

        struct finding finding = conclude(s);
        pthread_mutex_lock(&s->lock);
        s->finding = finding;
        pthread_mutex_unlock(&s->lock);
    }
    router_open_tap(s->router, endpoint, TAP_ROLLOUT, 0);
    router_drain_tap(s->router, endpoint, TAP_ROLLOUT, take_sample, s); /* only to empty it */
    s->has_stopped = true;
    return NULL;
}

static void release(struct shadow *s)
{
    spread_free(s->spread);
    strset_fini(&s->seen);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

struct shadow *shadow_start(struct router *router, const struct rollout *r, struct err *err)
{
    struct shadow *s = NEW(struct shadow);
    s->router = router;
    s->rollout = *r;
    s->spread = spread_new();
    s->finding = conclude(s);
    pthread_mutex_init(&s->lock, NULL);
    if (thread_start(&s->thread, "shadow", run, s, err))
        return s;
    release(s);
    return NULL;
}

struct finding shadow_finding(struct shadow *s)
{
    pthread_mutex_lock(&s->lock);
    struct finding finding = s->finding;
    pthread_mutex_unlock(&s->lock);
    return finding;
}

bool shadow_stop(struct shadow *s)
{
    s->is_stopping = true;
    return s->has_stopped;
}

void shadow_free(struct shadow *s)
{
    if (!s)
        return;
    s->is_stopping = true;
    pthread_join(s->thread, NULL);
    release(s);
}
