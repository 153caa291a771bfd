#include "engine/train/course.h"

#include <math.h>

#define LEAST_RELATIVE_GAIN 5e-4 /* a smaller gain is kept, but does not count as progress */
#define LEAST_ABSOLUTE_GAIN 1e-6
#define PLATEAU_CHECKS 3
#define PLATEAU_FACTOR 0.4

struct course course_begin(double seconds_allowed)
{
    return (struct course){.best_loss = INFINITY,
                           .last_gain_loss = INFINITY,
                           .rate_factor = 1,
                           .seconds_allowed = seconds_allowed};
}

bool course_judge(struct course *c, double loss, bool cuts_rate_on_plateau)
{
    if (loss * (1 + LEAST_RELATIVE_GAIN) + LEAST_ABSOLUTE_GAIN < c->last_gain_loss) {
        c->last_gain_loss = loss;
        c->stale_checks = 0;
    } else if (++c->stale_checks % PLATEAU_CHECKS == 0 && cuts_rate_on_plateau) {
        c->rate_factor *= PLATEAU_FACTOR;
    }
    if (loss >= c->best_loss)
        return false;
    c->best_loss = loss;
    c->best_step = c->step;
    return true;
}

json_t *course_to_json(const struct course *c)
{
    json_t *json = json_object();
    json_object_set_new(json, "step", json_of_count(c->step));
    json_object_set_new(json, "best_step", json_of_count(c->best_step));
    json_object_set_new(json, "best_loss", json_of_double(c->best_loss));
    json_object_set_new(json, "last_gain_loss", json_of_double(c->last_gain_loss));
    json_object_set_new(json, "stale_checks", json_of_count(c->stale_checks));
    json_object_set_new(json, "rate_factor", json_real(c->rate_factor));
    json_object_set_new(json, "first_loss", json_real(c->first_loss));
    json_object_set_new(json, "loss_sum", json_real(c->loss_sum));
    json_object_set_new(json, "loss_rows", json_real(c->loss_rows));
    json_object_set_new(json, "seconds", json_real(c->seconds));
    json_object_set_new(json, "seconds_allowed", json_of_double(c->seconds_allowed));
    return json;
}

static double number_or_infinity(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? json_get_number(object, key) : INFINITY;
}

bool course_from_json(struct course *c, const json_t *json, struct err *err)
{
    *c = (struct course){
        .step = json_get_count(json, "step"),
        .best_step = json_get_count(json, "best_step"),
        .best_loss = number_or_infinity(json, "best_loss"),
        .last_gain_loss = number_or_infinity(json, "last_gain_loss"),
        .stale_checks = json_get_count(json, "stale_checks"),
        .rate_factor = json_get_number(json, "rate_factor"),
        .first_loss = json_get_number(json, "first_loss"),
        .loss_sum = json_get_number(json, "loss_sum"),
        .loss_rows = json_get_number(json, "loss_rows"),
        .seconds = json_get_number(json, "seconds"),
        .seconds_allowed = number_or_infinity(json, "seconds_allowed"),
    };
    bool valid = c->step > 0 && c->best_step <= c->step && c->rate_factor >= 0 &&
                 c->rate_factor <= 1 && c->seconds >= 0 && c->seconds_allowed > 0;
    return valid || err_set(err, ERR_DATA_LOSS, "its record of the run is not valid");
}
