#include "platform/control/serving/crew_tend.h"

#include <math.h>

#include "base/clock.h"
#include "base/timestamp.h"
#include "platform/control/queue.h"
#include "platform/control/serving/timeline.h"

#define CRASH_LOOP_COUNT 3
#define LONGEST_BACK_OFF_SECONDS 60
#define STEADY_US (60 * SECOND_US) /* a replica that stays up so long ends a run of failures */
#define QUEUE_POLL_SECONDS 0.02

struct tending {
    const struct yard *yard;
    struct txn *txn;
    struct crew *crew;
    struct deployment *deployment;
    struct replica_limits limits;
    int64_t now_us;
};

/* Of the replicas that are not leaving. */
struct census {
    unsigned current, current_ready;
    unsigned old;        /* of other generations */
    unsigned old_proven; /* they have been ready, and may be only a probe away from it */
};

static bool is_current(const struct tending *s, const struct serving_replica *r)
{
    return r->generation == s->deployment->generation;
}

static struct census take_census(const struct tending *s)
{
    struct census census = {0};
    EACH_REPLICA(r, s->crew->replicas) {
        if (r->leave_time_us)
            continue;
        if (is_current(s, r)) {
            census.current++;
            census.current_ready += serving_replica_is_ready(r);
        } else {
            census.old++;
            census.old_proven += r->ready_time_us != 0;
        }
    }
    return census;
}

static void come_back_at(const struct tending *s, double time)
{
    s->crew->due = fmin(s->crew->due, time);
}

static void dismiss(const struct tending *s, struct serving_replica *r)
{
    if (r->leave_time_us)
        return;
    r->leave_time_us = s->now_us;
    serving_replica_save(s->txn, r);
}

/* A new object, or NULL. The executor has them sooner, and the database for longer. */
static json_t *packages_of(const struct tending *s, const struct serving_replica *r)
{
    struct executor *e = s->yard->site.executor;
    json_t *packages = e->packages(e, serving_replica_gang(r).text, r->id);
    return packages ? packages : attempts_packages(s->txn, r->workload);
}

static bool give_up(const struct tending *s, const struct serving_replica *culprit,
                    const struct err *why, struct err *err)
{
    json_t *packages = culprit ? packages_of(s, culprit) : NULL;
    bool ok = deployment_report_failure(s->yard, s->txn, s->deployment, why, packages, err);
    json_decref(packages);
    s->crew->setbacks = (struct setbacks){0};
    s->crew->due = 0; /* the other replicas have yet to be looked at */
    return ok && crew_load_wish(s->yard, s->txn, s->crew, err);
}

/* Replicas that fail together, as when the machine restarts, count once. */
static void count_setback(const struct tending *s, const struct serving_replica *r,
                          const struct err *why)
{
    struct setbacks *b = &s->crew->setbacks;
    /* Callers of the model may be shown this, and need not be allowed to read its log. */
    err_format(&b->why, why->code, "%.*s", (int)strcspn(why->message, "\n"), why->message);
    if (r->create_time_us < b->last_us)
        return;
    int seconds = b->count ? MIN(1 << MIN(b->count - 1, 30), LONGEST_BACK_OFF_SECONDS) : 0;
    b->count++;
    b->last_us = s->now_us;
    b->retry_us = s->now_us + seconds * SECOND_US;
}

/* Returns whether its failure is also that of the operation. */
static bool write_off(const struct tending *s, struct serving_replica *r,
                      const struct replica_failure *failure)
{
    struct crew *crew = s->crew;
    dismiss(s, r);
    count_setback(s, r, &failure->why);
    if (crew_is_pending(crew) && is_current(s, r) &&
        ((!r->ready_time_us && !failure->was_interrupted) ||
         crew->setbacks.count >= CRASH_LOOP_COUNT))
        return true;
    double seconds = ceil((double)(crew->setbacks.retry_us - s->now_us) / 1e6);
    if (seconds > 0)
        timeline_add(s->txn, crew->endpoint, crew->id, EVENT_REPLICA, -1,
                     "%s Another starts in %.0f s.", crew->setbacks.why.message, seconds);
    else
        timeline_add(s->txn, crew->endpoint, crew->id, EVENT_REPLICA, -1,
                     "%s Another takes its place.", crew->setbacks.why.message);
    return false;
}

static void note_progress(const struct tending *s, struct serving_replica *r)
{
    struct crew *crew = s->crew;
    struct workload w;
    if (!r->ready_time_us && serving_replica_is_ready(r)) {
        r->ready_time_us = s->now_us;
        serving_replica_save(s->txn, r);
        if (json_is_true(json_object_get(s->deployment->deployed_model, "disableContainerLogging")))
            workload_mute(s->txn, r->workload);
        crew->has_told_of_wait = false;
        crew->scaler.last_busy = clock_seconds();
        timeline_add(s->txn, crew->endpoint, crew->id, EVENT_REPLICA, -1,
                     "The replica %s is ready, after %.2f s.", r->id,
                     (double)(s->now_us - r->create_time_us) / 1e6);
    } else if (r->is_held_up && !crew->has_told_of_wait &&
               serving_replica_workload(s->txn, r, &w)) {
        crew->has_told_of_wait = true;
        timeline_add(s->txn, crew->endpoint, crew->id, EVENT_REPLICA, -1,
                     "The replica %s waits for room. %s", r->id,
                     queue_explain(s->txn, s->yard, &w).text);
    }
    if (r->ready_time_us >= crew->setbacks.last_us && r->ready_time_us &&
        s->now_us - r->ready_time_us >= STEADY_US)
        crew->setbacks = (struct setbacks){0};
}

static bool inspect(const struct tending *s, struct err *err)
{
    struct replica_failure failure;
    if (crew_is_pending(s->crew) && deployment_is_cancelled(s->txn, s->deployment)) {
        err_format(&failure.why, ERR_CANCELLED, "The operation was cancelled.");
        return give_up(s, NULL, &failure.why, err);
    }
    EACH_REPLICA(r, s->crew->replicas) {
        if (r->leave_time_us)
            continue;
        note_progress(s, r);
        if (replica_has_failed(s->yard, s->txn, r, &s->limits, &failure) &&
            write_off(s, r, &failure))
            return give_up(s, r, &failure.why, err);
    }
    return true;
}

/* The one that is least use: any that is not ready, and otherwise the newest. */
static void dismiss_one(const struct tending *s, bool of_current)
{
    struct serving_replica *choice = NULL;
    EACH_REPLICA(r, s->crew->replicas)
        if (!r->leave_time_us && is_current(s, r) == of_current &&
            (!choice || serving_replica_is_ready(choice) || !serving_replica_is_ready(r)))
            choice = r;
    if (choice)
        dismiss(s, choice);
}

static bool resize(const struct tending *s, struct err *err)
{
    struct crew *crew = s->crew;
    unsigned wanted = crew->scaler.wanted;
    if (s->deployment->awaits_check)
        return true;
    if (crew->has_scaled)
        timeline_add(s->txn, crew->endpoint, crew->id, EVENT_SCALED, (int)wanted,
                     "Scaling to %u replica%s: %s.", wanted, wanted == 1 ? "" : "s",
                     crew->scaler.reason);
    if (wanted == 0)
        crew->setbacks = (struct setbacks){0};

    struct census census = take_census(s);
    for (; census.current > wanted; census = take_census(s))
        dismiss_one(s, true);
    for (; census.old > MIN(census.old_proven, wanted - census.current_ready);
         census = take_census(s))
        dismiss_one(s, false);

    /* While there are old ones there is one too many, so that none need leave before its time. */
    unsigned most = census.old ? MIN(wanted, wanted + 1 - census.old) : wanted;
    if (census.current < most && s->now_us < crew->setbacks.retry_us) {
        come_back_at(s, timestamp_on_clock(crew->setbacks.retry_us));
        return true;
    }
    for (unsigned count = census.current; count < most; count++)
        if (!serving_replica_add(s->yard, s->txn, s->deployment, &crew->version, err))
            return false;
    return true;
}

static bool report_if_ready(const struct tending *s, struct err *err)
{
    struct census census = take_census(s);
    if (!crew_is_pending(s->crew) || census.old ||
        census.current_ready < MAX(s->deployment->required_replicas, 1))
        return true;
    json_t *packages = NULL;
    EACH_REPLICA(r, s->crew->replicas)
        if (!packages && serving_replica_is_ready(r))
            packages = packages_of(s, r);
    bool ok = deployment_report_ready(s->yard, s->txn, s->deployment, packages, err);
    json_decref(packages);
    return ok && crew_load_wish(s->yard, s->txn, s->crew, err);
}

/* Requests that were waiting for the model when it was undeployed are still its to answer. */
static void disband(const struct tending *s)
{
    struct crew *crew = s->crew;
    struct model_traffic traffic;
    double now = clock_seconds();
    if (crew->drain_time == 0)
        crew->drain_time = now;
    if (crew_ready_count(crew) && now < crew->drain_time + crew->options.drain_seconds &&
        router_read_traffic(s->yard->site.router, crew->endpoint, crew->id, &traffic) &&
        traffic.waiting) {
        come_back_at(s, now + QUEUE_POLL_SECONDS);
        return;
    }
    EACH_REPLICA(r, crew->replicas)
        dismiss(s, r);
}

static bool see_off(const struct tending *s, struct serving_replica *r, struct err *err)
{
    double deadline = timestamp_on_clock(r->leave_time_us) + s->crew->options.drain_seconds;
    if (!r->is_routed || r->health.health == HEALTH_DRAINED ||
        r->health.health == HEALTH_REJECTED || clock_seconds() >= deadline)
        return serving_replica_stop(s->txn, r, err);
    come_back_at(s, deadline);
    return true;
}

static bool clear_away(const struct tending *s, struct err *err)
{
    struct replica_list *list = &s->crew->replicas;
    size_t kept = 0;
    EACH_REPLICA(r, *list) {
        if (r->leave_time_us && r->phase == WORKLOAD_ENDED) {
            serving_replica_forget(s->txn, r);
            continue;
        }
        if (!r->leave_time_us && !crew_is_leaving(s->crew))
            come_back_at(s, replica_deadline(r, &s->limits));
        else if (r->leave_time_us && !r->is_cancelled && !see_off(s, r, err))
            return false;
        list->items[kept++] = *r;
    }
    list->count = kept;
    return true;
}

bool crew_tend(const struct yard *yard, struct txn *t, struct crew *crew, struct err *err)
{
    const struct serving_options *o = &crew->options;
    struct tending s = {yard,
                        t,
                        crew,
                        &crew->deployment,
                        {o->start_seconds, o->unhealthy_seconds, crew->since_us},
                        timestamp_now()};
    crew->due = INFINITY;
    if (!crew_is_leaving(crew) && !inspect(&s, err))
        return false;
    crew_scale(yard, t, crew);
    if (crew_is_leaving(crew))
        disband(&s);
    else if (!resize(&s, err) || !report_if_ready(&s, err) ||
             !deployment_report_available(t, s.deployment, crew_ready_count(crew), err))
        return false;
    crew->has_scaled = false;
    if (!clear_away(&s, err))
        return false;
    crew->is_gone = crew_is_leaving(crew) && crew->replicas.count == 0;
    return !crew->is_gone || deployment_report_gone(t, s.deployment, err);
}

const char *crew_fault(const struct crew *crew)
{
    bool is_looping = crew->setbacks.count >= CRASH_LOOP_COUNT && crew_ready_count(crew) == 0;
    return is_looping ? crew->setbacks.why.message : NULL;
}
