#include "platform/control/rollout/rollout.h"

#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/serving/deployment.h"
#include "platform/control/serving/timeline.h"
#include "platform/control/serving/traffic_split.h"
#include "platform/db/resources.h"

#define ABSENT (-1)

/* An enum deployment_phase, or ABSENT. */
static int phase_of(struct txn *t, const struct rollout *r, enum side side)
{
    struct err absent;
    struct deployment d;
    int phase =
        deployment_find(t, r->endpoint, r->sides[side].id, &d, &absent) ? (int)d.phase : ABSENT;
    deployment_fini(&d);
    return phase;
}

static json_t *new_split(struct txn *t, const char *endpoint)
{
    struct err absent;
    json_t *resource = resource_get(t, endpoint, &absent);
    json_t *split = json_incref(json_object_get(resource, "trafficSplit"));
    json_decref(resource);
    return split ? split : json_object();
}

/* Such as churn@2. */
static const char *short_name(const struct rollout_side *side)
{
    return path_name(side->version);
}

static bool choose_old(const json_t *split, const struct rollout_wish *wish,
                       struct rollout_side *old, struct err *err)
{
    size_t count = 0;
    const char *id;
    json_t *percent;
    json_object_foreach((json_t *)split, id, percent) {
        if (json_number_value(percent) > 0 && (!wish->replace || strcmp(id, wish->replace) == 0)) {
            snprintf(old->id, sizeof old->id, "%s", id);
            old->percent = split_percent(split, id);
            count++;
        }
    }
    if (count == 1)
        return old->percent > 1 || wish->plan.step_count == 0 ||
               err_set(err, ERR_FAILED_PRECONDITION,
                       "the deployed model %s has 1%% of the traffic, which cannot be divided",
                       old->id);
    if (wish->replace)
        err_format(err, ERR_FAILED_PRECONDITION, "no deployed model \"%s\" has traffic",
                   text_shown(slice_of(wish->replace)).text);
    else
        err_format(err, ERR_FAILED_PRECONDITION, "%s",
                   count ? "several deployed models have traffic, so name the one to replace"
                         : "no model has traffic at the endpoint, so deploy one instead");
    if (json_object_size(split))
        err_append(err, "; the split is %s", split_format(split).text);
    return false;
}

static bool deploy_like(const struct yard *yard, struct txn *t, const struct submitter *by,
                        const struct deployment *old, const char *model, struct rollout_side *new,
                        struct err *err)
{
    static const char *const its_own[] = {"id", "createTime", "modelVersionId", "displayName",
                                          "status"};
    json_t *deployed_model = json_deep_copy(old->deployed_model);
    for (size_t i = 0; i < COUNT_OF(its_own); i++)
        json_object_del(deployed_model, its_own[i]);
    json_object_set_new(deployed_model, "model", json_string(model));

    struct deployment d = {0};
    struct deploy_wish wish = {old->endpoint, deployed_model, .options = old->options,
                               .operation = ""};
    bool ok = deployment_add(yard, t, by, &wish, err) &&
              deployment_find(t, old->endpoint, json_get_string(deployed_model, "id"), &d, err);
    snprintf(new->id, sizeof new->id, "%s", d.id);
    snprintf(new->version, sizeof new->version, "%s", d.version);
    deployment_fini(&d);
    json_decref(deployed_model);
    return ok;
}

bool rollout_begin(const struct yard *yard, struct txn *t, const struct submitter *by,
                   const struct rollout_wish *wish, struct rollout *r, struct err *err)
{
    if (rollout_find_on(t, wish->endpoint, 0, r, err) && r->phase != ROLLOUT_ENDED)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "rollout %lld, of %s, is under way at the endpoint; wait for it or abort it",
                       (long long)r->number, short_name(&r->sides[SIDE_NEW]));
    *r = (struct rollout){.plan = wish->plan};
    snprintf(r->endpoint, sizeof r->endpoint, "%s", wish->endpoint);
    snprintf(r->creator, sizeof r->creator, "%s", by->caller->name);
    struct rollout_side *old = &r->sides[SIDE_OLD], *new = &r->sides[SIDE_NEW];

    struct deployment d = {0};
    json_t *split = new_split(t, r->endpoint);
    bool ok = choose_old(split, wish, old, err) &&
              deployment_find(t, r->endpoint, old->id, &d, err) &&
              deploy_like(yard, t, by, &d, wish->model, new, err);
    snprintf(old->version, sizeof old->version, "%s", d.version);
    deployment_fini(&d);
    json_decref(split);
    if (!ok)
        return false;
    rollout_insert(t, r, wish->labelled);
    timeline_add(t, r->endpoint, new->id, EVENT_ROLLOUT, -1,
                 "Rollout %lld began: %s is to replace %s.", (long long)r->number, short_name(new),
                 short_name(old));
    return true;
}

static bool take_step(struct txn *t, struct rollout *r, struct err *err)
{
    struct rollout_side *old = &r->sides[SIDE_OLD], *new = &r->sides[SIDE_NEW];
    unsigned share = old->percent + new->percent;
    unsigned wanted = (share * r->plan.steps[r->step++] + 50) / 100;
    new->percent = CLAMP(wanted, 1, share - 1);
    old->percent = share - new->percent;
    r->phase = ROLLOUT_SHIFTING;
    timeline_add(t, r->endpoint, new->id, EVENT_ROLLOUT, -1,
                 "Rollout %lld, step %zu of %zu: %s has %u%% of the traffic.", (long long)r->number,
                 r->step, r->plan.step_count, short_name(new), new->percent);

    json_t *split = new_split(t, r->endpoint);
    json_object_set_new(split, old->id, json_integer(old->percent));
    json_object_set_new(split, new->id, json_integer(new->percent));
    bool ok = deployment_set_fallback(t, r->endpoint, new->id, old->id, err) &&
              endpoint_set_traffic(t, r->endpoint, split, err);
    json_decref(split);
    return ok;
}

bool rollout_advance(struct txn *t, struct rollout *r, struct err *err)
{
    if (r->phase == ROLLOUT_DRAINING) {
        r->phase = ROLLOUT_ENDED;
        r->end_time_us = timestamp_now();
    } else {
        r->reason[0] = '\0';
        if (r->phase == ROLLOUT_DEPLOYING && rollout_has_rows(t, r))
            r->phase = ROLLOUT_EXAMINING;
        else if (!take_step(t, r, err))
            return false;
    }
    rollout_save(t, r);
    return true;
}

static bool hand_over(struct txn *t, struct rollout *r, enum side winning, struct err *err)
{
    struct rollout_side *winner = &r->sides[winning], *loser = &r->sides[!winning];
    json_t *split = new_split(t, r->endpoint);
    bool had_traffic = split_percent(split, loser->id) > 0;
    winner->percent = split_percent(split, winner->id) + split_percent(split, loser->id);
    loser->percent = 0;
    json_object_set_new(split, winner->id, json_integer(winner->percent));
    json_object_del(split, loser->id);
    bool ok = deployment_remove(t, r->endpoint, loser->id, had_traffic ? split : NULL, "", err);
    json_decref(split);
    return ok;
}

static void note_split(struct txn *t, struct rollout *r)
{
    json_t *split = new_split(t, r->endpoint);
    for (struct rollout_side *side = r->sides; side < r->sides + SIDES; side++)
        side->percent = split_percent(split, side->id);
    json_decref(split);
}

bool rollout_conclude(struct txn *t, struct rollout *r, enum outcome outcome, const char *reason,
                      struct err *err)
{
    static const char *const words[] = {[OUTCOME_PROMOTED] = "promoted",
                                        [OUTCOME_ROLLED_BACK] = "rolled back",
                                        [OUTCOME_FAILED] = "could not deploy",
                                        [OUTCOME_INTERRUPTED] = "gave up on"};
    struct rollout_side *new = &r->sides[SIDE_NEW];
    bool is_serving = phase_of(t, r, SIDE_NEW) == DEPLOYMENT_SERVING;
    if (r->outcome)
        return err_set(err, ERR_FAILED_PRECONDITION, "rollout %lld has been decided: it %s %s",
                       (long long)r->number, words[r->outcome], short_name(new));
    if (outcome == OUTCOME_PROMOTED && !is_serving)
        return err_set(err, ERR_FAILED_PRECONDITION, "%s is not ready to take traffic",
                       short_name(new));
    timeline_add(t, r->endpoint, new->id, EVENT_ROLLOUT, -1, "Rollout %lld %s %s: %s",
                 (long long)r->number, words[outcome], short_name(new), reason);

    /* One that is rolled back keeps its fallback for the requests that it still has. */
    if (outcome != OUTCOME_ROLLED_BACK && is_serving &&
        !deployment_set_fallback(t, r->endpoint, new->id, "", err))
        return false;
    if (outcome >= OUTCOME_FAILED)
        note_split(t, r);
    else if (!hand_over(t, r, outcome == OUTCOME_PROMOTED ? SIDE_NEW : SIDE_OLD, err))
        return false;
    r->phase = ROLLOUT_DRAINING;
    r->outcome = outcome;
    snprintf(r->reason, sizeof r->reason, "%s", reason);
    rollout_save(t, r);
    return true;
}

static bool find_failure(struct txn *t, const struct rollout *r, struct buf *reason)
{
    json_t *events = timeline_events(t, r->endpoint, r->sides[SIDE_NEW].id, r->create_time_us);
    for (size_t i = 0; i < json_array_size(events) && !reason->size; i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(json_get_string(event, "kind"), "failed") == 0)
            buf_printf(reason, "%s", json_get_string(event, "message"));
    }
    json_decref(events);
    return reason->size > 0;
}

enum outcome rollout_mishap(struct txn *t, const struct rollout *r, struct buf *reason)
{
    const struct rollout_side *old = &r->sides[SIDE_OLD], *new = &r->sides[SIDE_NEW];
    int phase = phase_of(t, r, SIDE_NEW);
    if (phase == ABSENT || phase == DEPLOYMENT_DRAINING) {
        if (r->phase == ROLLOUT_DEPLOYING && find_failure(t, r, reason))
            return OUTCOME_FAILED;
        buf_printf(reason, "someone undeployed the new version");
        return OUTCOME_INTERRUPTED;
    }
    json_t *split = new_split(t, r->endpoint);
    bool is_as_set = split_percent(split, old->id) == old->percent &&
                     split_percent(split, new->id) == new->percent;
    json_decref(split);
    if (is_as_set)
        return OUTCOME_NONE;
    buf_printf(reason, "someone %s; that stands, and the new version stays deployed as %s",
               phase_of(t, r, SIDE_OLD) == DEPLOYMENT_SERVING ? "changed the traffic split"
                                                              : "undeployed the old version",
               new->id);
    return OUTCOME_INTERRUPTED;
}

bool rollout_fleet_is_done(struct txn *t, const struct rollout *r)
{
    if (r->phase == ROLLOUT_DEPLOYING)
        return phase_of(t, r, SIDE_NEW) == DEPLOYMENT_SERVING;
    return phase_of(t, r, SIDE_OLD) != DEPLOYMENT_DRAINING &&
           phase_of(t, r, SIDE_NEW) != DEPLOYMENT_DRAINING;
}
