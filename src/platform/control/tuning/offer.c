#include "platform/control/tuning/offer.h"

#include <math.h>

#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/trial.h"

struct dealer {
    const struct study *study;
    json_t *trials; /* new ones join them, so that the search knows of them */
    const char *client;
    size_t room;
    struct offer *offer;
};

static bool is_offered(const struct dealer *d, const json_t *trial)
{
    for (size_t i = 0; i < json_array_size(d->offer->trials); i++)
        if (json_array_get(d->offer->trials, i) == trial)
            return true;
    return false;
}

/* Whether the trial can lie in the context. If so, `point` has the values of both. */
static bool merge(const struct study *s, const json_t *trial, const json_t *context, double *point)
{
    double pinned[TUNE_MAX_PARAMETERS];
    struct err ignored; /* both have been checked */
    if (!study_point(s, json_object_get(trial, "parameters"), point, &ignored) ||
        !study_point(s, context, pinned, &ignored))
        return false;
    for (size_t i = 0; i < s->search.space.count; i++) {
        if (isnan(point[i]))
            point[i] = pinned[i];
        else if (!isnan(pinned[i]) && point[i] != pinned[i])
            return false;
    }
    return true;
}

static json_t *find_existing(const struct dealer *d, const json_t *context, bool is_requested,
                             double *point)
{
    for (size_t i = 0; i < json_array_size(d->trials); i++) {
        json_t *trial = json_array_get(d->trials, i);
        bool is_free = is_requested
                           ? trial_is(trial, "REQUESTED")
                           : !trial_has_ended(trial) && !trial_is(trial, "REQUESTED") &&
                                 strcmp(json_get_string(trial, "clientId"), d->client) == 0;
        if (is_free && !is_offered(d, trial) && merge(d->study, trial, context, point))
            return trial;
    }
    return NULL;
}

/* One that has no point left to take stays requested, and is passed over. */
static bool offer_existing(struct dealer *d, json_t *trial, const double *point, bool *was_offered,
                           struct err *err)
{
    json_t *known = study_parameters(d->study, point);
    json_t *choices = study_point_is_whole(d->study, point)
                          ? json_pack("[O]", known)
                          : advice_suggest(d->study, d->trials, known, 1, err);
    *was_offered = json_array_size(choices) > 0;
    if (*was_offered) {
        json_object_set(trial, "parameters", json_array_get(choices, 0));
        json_array_append(d->offer->trials, trial);
    } else {
        json_object_del(trial, "state");
        json_object_del(trial, "clientId");
    }
    bool ok = choices != NULL;
    json_decref(choices);
    json_decref(known);
    return ok;
}

static bool offer_new(struct dealer *d, const json_t *context, size_t wanted, struct err *err)
{
    json_t *points = advice_suggest(d->study, d->trials, context, MIN(wanted, d->room), err);
    if (!points)
        return false;
    size_t count = json_array_size(points);
    for (size_t i = 0; i < count; i++) {
        json_t *trial = json_pack("{sO}", "parameters", json_array_get(points, i));
        json_array_append(d->trials, trial);
        json_array_append_new(d->offer->trials, trial);
    }
    d->room -= count;
    d->offer->is_exhausted |= count < wanted && (d->room == 0 || !context);
    json_decref(points);
    return true;
}

/* `context` is a list of parameters, or NULL. */
static bool deal(struct dealer *d, const json_t *context, size_t wanted, struct err *err)
{
    double point[TUNE_MAX_PARAMETERS];
    for (json_t *trial; wanted && ((trial = find_existing(d, context, false, point)) ||
                                   (trial = find_existing(d, context, true, point)));) {
        bool was_offered;
        if (!offer_existing(d, trial, point, &was_offered, err))
            return false;
        wanted -= was_offered;
    }
    return wanted == 0 || offer_new(d, context, wanted, err);
}

bool offer_make(const struct study *s, json_t *trials, const json_t *request, size_t room,
                struct offer *offer, struct err *err)
{
    *offer = (struct offer){json_array()};
    struct dealer d = {s, trials, json_get_string(request, "clientId"), room, offer};
    const json_t *contexts = json_object_get(request, "contexts");
    if (!contexts)
        return deal(&d, NULL, json_get_count(request, "suggestionCount"), err);
    for (size_t i = 0; i < json_array_size(contexts); i++)
        if (!deal(&d, json_object_get(json_array_get(contexts, i), "parameters"), 1, err))
            return false;
    return true;
}
