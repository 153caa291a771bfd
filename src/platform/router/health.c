#include <stdio.h>

#include "base/text.h"
#include "platform/router/state.h"

#define SOONEST_PROBE_MS 2
#define LATEST_PROBE_MS 500 /* of one that is not ready */
#define WARM_UP_LOSSES 3

static bool is_wanted(const struct replica *replica)
{
    return replica->is_listed && !replica->is_leaving && !replica->model->router->is_closing;
}

bool health_is_ready(const struct replica *replica)
{
    return replica->fitness == HEALTH_READY && is_wanted(replica);
}

bool health_any_ready(const struct model *model)
{
    const struct replica *replica = TAILQ_FIRST(&model->replicas);
    while (replica && !health_is_ready(replica))
        replica = TAILQ_NEXT(replica, link);
    return replica != NULL;
}

void health_review(struct replica *replica)
{
    enum health health = replica->fitness;
    if (replica->is_leaving)
        health = replica->load ? HEALTH_DRAINING : HEALTH_DRAINED;
    if (health == replica->health.health)
        return;
    replica->health.health = health;
    replica->health.since = replica->model->router->now;
    replica->model->router->has_news = true;
}

static void set_fitness(struct replica *replica, enum health fitness)
{
    replica->fitness = fitness;
    replica->failures = 0;
    health_review(replica);
    routing_stir(replica->model);
}

static void note_failure(struct replica *replica, const char *what, const struct err *why)
{
    struct err told = *why;
    err_prefix(&told, "%s", what);
    struct slice text = slice_of(told.message);
    text.size = MIN(text.size, sizeof replica->health.detail - 1);
    snprintf(replica->health.detail, sizeof replica->health.detail, "%.*s",
             (int)text_utf8_prefix(text), text.data);
}

/* One that is not ready is asked again after a tenth of the time that it has taken so far. */
static void plan_probe(struct replica *replica)
{
    unsigned delay_ms = replica->model->tuning.probe_period_ms;
    double tenth_ms = (replica->model->router->now - replica->health.since) * 100;
    if (replica->fitness != HEALTH_READY)
        delay_ms = MIN(delay_ms, (unsigned)CLAMP(tenth_ms, SOONEST_PROBE_MS, LATEST_PROBE_MS));
    timer_start(replica->probe_timer, delay_ms);
}

static void on_trip(void *owner);

static void warm_up_further(struct replica *replica)
{
    const struct model *model = replica->model;
    replica->is_warm |= replica->warmed_count >= model->warm_up_count;
    replica->is_warming = !replica->is_warm;
    if (replica->is_warm) {
        buf_fini(&replica->warm_up_body);
        set_fitness(replica, HEALTH_READY);
        plan_probe(replica);
        return;
    }
    struct slice body = model->warm_up[replica->warmed_count];
    buf_fini(&replica->warm_up_body);
    replica->warm_up_body = BUF_WITH_LIMIT(body.size);
    buf_add(&replica->warm_up_body, body);
    trip_start(&replica->probe, &replica->upstream,
               &(struct trip_plan){model->predict_route, "application/json",
                                   buf_slice(&replica->warm_up_body), model->tuning.timeout_ms,
                                   ROUTER_MAX_ANSWER_BYTES, on_trip, replica});
}

/* A lost connection may be no fault of the request's, so it is tried again. */
static void fail_warm_up(struct replica *replica, enum trip_outcome outcome, const struct err *why)
{
    char what[64];
    snprintf(what, sizeof what, "warm-up request %zu failed", replica->warmed_count + 1);
    note_failure(replica, what, why);
    replica->is_warming = false;
    if (outcome == TRIP_UNSENT || (outcome == TRIP_LOST && ++replica->failures < WARM_UP_LOSSES))
        plan_probe(replica);
    else
        set_fitness(replica, HEALTH_REJECTED);
}

static void fail_probe(struct replica *replica, enum trip_outcome outcome, const struct err *why)
{
    bool is_only_busy = outcome == TRIP_LATE && replica->last_answer > replica->probe_began;
    if (!is_only_busy) {
        note_failure(replica, "a health probe failed", why);
        if (replica->fitness == HEALTH_READY &&
            ++replica->failures >= replica->model->tuning.probe_failures)
            set_fitness(replica, HEALTH_FAILING);
    }
    plan_probe(replica);
}

static void on_trip(void *owner)
{
    struct replica *replica = owner;
    struct router *router = replica->model->router;
    const struct trip *trip = &replica->probe;
    enum trip_outcome outcome = trip->outcome;
    bool has_passed = outcome == TRIP_ANSWERED && trip->answer.status / 100 == 2;
    struct err why;
    if (outcome != TRIP_ANSWERED)
        why = *trip->problem;
    else if (!has_passed)
        predict_refusal_read(trip->answer.status, buf_slice(&trip->answer.body), &why);
    trip_fini(&replica->probe);

    router_lock(router);
    if (has_passed) {
        replica->warmed_count += replica->is_warming;
        warm_up_further(replica);
    } else if (replica->is_warming) {
        fail_warm_up(replica, outcome, &why);
    } else {
        fail_probe(replica, outcome, &why);
    }
    router_unlock_on_loop(router);
}

static void on_probe_due(int fd, short what, void *owner)
{
    struct replica *replica = owner;
    const struct model *model = replica->model;
    router_lock(model->router);
    replica->probe_began = model->router->now;
    trip_start(&replica->probe, &replica->upstream,
               &(struct trip_plan){model->health_route,
                                   .timeout_ms = model->tuning.probe_timeout_ms, MIB, on_trip,
                                   replica});
    router_unlock_on_loop(model->router);
}

void health_watch(struct replica *replica)
{
    if (is_wanted(replica)) {
        if (replica->probe_timer || replica->fitness == HEALTH_REJECTED)
            return;
        replica->upstream.loop = replica->model->router->loop;
        replica->probe_timer = loop_event(replica->upstream.loop, -1, 0, on_probe_due, replica);
        timer_start(replica->probe_timer, 0);
        return;
    }
    if (replica->probe_timer)
        event_free(replica->probe_timer);
    replica->probe_timer = NULL;
    replica->is_warming = false;
    trip_fini(&replica->probe);
    buf_fini(&replica->warm_up_body);
    upstream_close_idle(&replica->upstream);
}

void health_suspect(struct replica *replica, const struct err *why)
{
    note_failure(replica, "a request failed", why);
    if (replica->fitness != HEALTH_READY)
        return;
    set_fitness(replica, HEALTH_FAILING);
    upstream_close_idle(&replica->upstream);
    trip_fini(&replica->probe);
    if (replica->probe_timer)
        plan_probe(replica);
}
