#include "platform/control/rollout/pilot.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "platform/control/rollout/exam.h"
#include "platform/control/rollout/rollout.h"
#include "platform/control/rollout/shadow.h"
#include "platform/control/rollout/trial.h"
#include "platform/control/serving/timeline.h"

#define SAVE_SECONDS 1.0 /* between two records of the findings so far */
#define SWEEP_SECONDS 0.1

/* What is in memory of one rollout. */
struct flight {
    int64_t id;
    bool is_listed; /* in the pilot's current step */
    struct trial trial;
    struct shadow *shadow;
    double next_look, next_save;
    struct flight *next;
};

struct pilot {
    struct flight *flights;
};

/* What a look at a rollout has found to do. */
struct order {
    enum { DO_NOTHING, DO_SAVE, DO_ADVANCE, DO_CONCLUDE } action;
    enum outcome outcome;
    struct buf reason;
};

static void *start(const struct yard *yard, struct err *err)
{
    return NEW(struct pilot);
}

static void drop_flight(struct flight **link)
{
    struct flight *f = *link;
    *link = f->next;
    shadow_free(f->shadow);
    free(f);
}

static void stop(void *state)
{
    struct pilot *pilot = state;
    while (pilot->flights)
        drop_flight(&pilot->flights);
    free(pilot);
}

static struct flight *flight_of(struct pilot *pilot, int64_t id)
{
    struct flight **link = &pilot->flights;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (!*link) {
        *link = NEW(struct flight);
        (*link)->id = id;
    }
    return *link;
}

static void conclude(struct order *order, enum outcome outcome)
{
    order->action = DO_CONCLUDE;
    order->outcome = outcome;
}

static void await_exam(const struct yard *yard, const struct rollout *r, struct order *order)
{
    const struct finding *finding = &r->findings[CHECK_ACCURACY];
    if (!*finding->text) {
        chores_start(yard->chores, exam_run, exam_key(r->id).text);
    } else if (finding->standing == STANDING_GOOD) {
        order->action = DO_ADVANCE;
    } else {
        trial_blame(r->findings, finding->standing, &order->reason);
        conclude(order, OUTCOME_ROLLED_BACK);
    }
}

static bool look(const struct yard *yard, struct flight *f, struct rollout *r, struct order *order,
                 struct err *err)
{
    struct router *router = yard->site.router;
    double now = clock_seconds();
    if (now < f->next_look)
        return true;
    f->next_look = now + trial_look_seconds(&r->plan);
    struct model_traffic traffic[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        if (!router_read_traffic(router, r->endpoint, r->sides[side].id, &traffic[side]))
            return true; /* the fleet has yet to publish it */
    if (!r->plan.is_plain && !r->plan.skips[CHECK_SPREAD]) {
        if (!f->shadow && !(f->shadow = shadow_start(router, r, err)))
            return false;
        r->findings[CHECK_SPREAD] = shadow_finding(f->shadow);
    }

    enum move move =
        trial_look(&f->trial, &r->plan, r->step, now, traffic, r->findings, &order->reason);
    if (move == MOVE_ADVANCE) {
        order->action = DO_ADVANCE;
    } else if (move != MOVE_STAY) {
        conclude(order, move == MOVE_PROMOTE ? OUTCOME_PROMOTED : OUTCOME_ROLLED_BACK);
    } else if (now >= f->next_save && !r->plan.is_plain) {
        order->action = DO_SAVE;
        f->next_save = now + SAVE_SECONDS;
    }
    return true;
}

static bool consider(const struct yard *yard, struct flight *f, struct txn *t, struct rollout *r,
                     struct order *order, struct err *err)
{
    enum outcome mishap = r->outcome ? OUTCOME_NONE : rollout_mishap(t, r, &order->reason);
    if (mishap)
        conclude(order, mishap);
    else if (r->phase == ROLLOUT_SHIFTING)
        return look(yard, f, r, order, err);
    else if (r->phase == ROLLOUT_EXAMINING)
        await_exam(yard, r, order);
    else if (rollout_fleet_is_done(t, r))
        order->action = DO_ADVANCE;

    if (order->action == DO_ADVANCE && !r->outcome && r->plan.step_count == 0) {
        buf_printf(&order->reason, "it was ready, and was not to be judged");
        conclude(order, OUTCOME_PROMOTED);
    }
    return true;
}

static void note(struct txn *t, const struct rollout *r, const char *what, const char *text)
{
    timeline_add(t, r->endpoint, r->sides[SIDE_NEW].id, EVENT_ROLLOUT, -1, "Rollout %lld %s: %s",
                 (long long)r->number, what, text);
}

/* Someone may have acted since the look, in which case the control loop has been woken again. */
static bool is_unchanged(struct txn *t, const struct rollout *r, const struct order *order)
{
    struct rollout now;
    if (!rollout_find(t, r->id, &now) || now.phase != r->phase ||
        strcmp(now.findings[CHECK_ACCURACY].text, r->findings[CHECK_ACCURACY].text) != 0)
        return false;
    struct buf reason = BUF_WITH_LIMIT(MIB);
    bool is_free = r->outcome || order->outcome >= OUTCOME_FAILED || !rollout_mishap(t, r, &reason);
    buf_fini(&reason);
    return is_free;
}

static bool carry_out(struct txn *t, struct rollout *r, struct order *order, struct err *err)
{
    const char *reason = buf_string(&order->reason);
    if (order->action == DO_CONCLUDE)
        return rollout_conclude(t, r, order->outcome, reason, err);
    if (order->action == DO_SAVE) {
        if (*reason && !*r->reason)
            note(t, r, "is waiting", reason);
        snprintf(r->reason, sizeof r->reason, "%s", reason);
        rollout_save(t, r);
        return true;
    }
    if (r->phase == ROLLOUT_EXAMINING)
        note(t, r, "passed on accuracy", r->findings[CHECK_ACCURACY].text);
    else if (r->phase == ROLLOUT_SHIFTING && !r->plan.is_plain)
        note(t, r, "finished a step", reason);
    return rollout_advance(t, r, err);
}

static bool attend(const struct yard *yard, struct flight *f, double *due, struct err *err)
{
    struct rollout r;
    struct order order = {.reason = BUF_WITH_LIMIT(MIB)};
    struct txn *t = db_begin_read(yard->site.db);
    bool found = rollout_find(t, f->id, &r);
    bool ok = db_end(t, !found || consider(yard, f, t, &r, &order, err), err);
    if (ok && order.action != DO_NOTHING) {
        t = db_begin_write(yard->site.db);
        ok = db_end(t, !is_unchanged(t, &r, &order) || carry_out(t, &r, &order, err), err);
        if (ok && order.action != DO_SAVE)
            control_wake(yard->control);
    }
    buf_fini(&order.reason);
    if (found && r.phase == ROLLOUT_SHIFTING)
        *due = MIN(*due, f->next_look);
    f->is_listed = found && !r.outcome;
    return ok;
}

/* Lets go of the rollouts that have been decided, or deleted with their endpoints. */
static void sweep(const struct yard *yard, struct pilot *pilot, double *due)
{
    for (struct flight **link = &pilot->flights; *link;) {
        struct flight *f = *link;
        if (!f->is_listed) {
            chores_interrupt(yard->chores, exam_run, exam_key(f->id).text);
            if (!f->shadow || shadow_stop(f->shadow)) {
                drop_flight(link);
                continue;
            }
            *due = MIN(*due, clock_seconds() + SWEEP_SECONDS);
        }
        f->is_listed = false;
        link = &f->next;
    }
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    json_t *ids = rollouts_under_way(t);
    bool is_read = db_end(t, true, err), ok = is_read;
    for (size_t i = 0; is_read && i < json_array_size(ids); i++) {
        struct err its;
        if (!attend(yard, flight_of(state, json_integer_value(json_array_get(ids, i))), due,
                    &its)) {
            *err = its; /* one that is stuck does not hold up the others */
            ok = false;
        }
    }
    if (is_read)
        sweep(yard, state, due);
    json_decref(ids);
    return ok;
}

const struct reconciler rollout_pilot = {"rollouts", step, start, stop};
