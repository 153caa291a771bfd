#include "platform/control/serving/autoscaler.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/macros.h"

#define HIGH 1.1 /* of what the replicas are meant to carry */
#define LOW 0.85 /* of what one fewer would be */
#define MOST_GROWTH 4
#define MOST_PATIENCE 8

void autoscaler_init(struct autoscaler *a, unsigned replicas, double now)
{
    *a = (struct autoscaler){replicas,         .window_end = INFINITY, .last_busy = now,
                             .low_since = NAN, .last_down = -INFINITY, .patience = 1};
}

PRINTF_LIKE(3) static bool choose(struct autoscaler *a, unsigned wanted, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(a->reason, sizeof a->reason, format, args);
    va_end(args);
    a->wanted = wanted;
    a->low_since = NAN;
    return true;
}

/* Windows end at multiples of their length, so that one waking serves every model. */
static double next_window_end(const struct scaling_rules *rules, double now)
{
    return ceil(now / rules->up_seconds + 0.5) * rules->up_seconds;
}

static double bedtime(const struct autoscaler *a, const struct scaling_rules *rules)
{
    bool may_sleep = rules->min == 0 && a->wanted > 0 && !rules->needs_proof;
    return may_sleep ? fmax(a->last_busy + rules->idle_seconds, a->awake_until) : INFINITY;
}

static bool keep_to_limits(struct autoscaler *a, const struct scaling_rules *rules, bool is_busy,
                           double now)
{
    if (a->wanted < rules->min)
        return choose(a, rules->min, "the minimum is %u", rules->min);
    if (a->wanted > rules->max)
        return choose(a, rules->max, "the maximum is %u", rules->max);
    if (a->wanted == 0 && rules->needs_proof)
        return choose(a, 1, "a change must be shown to load");
    if (a->wanted == 0 && is_busy) {
        a->awake_until = now + rules->awake_seconds;
        return choose(a, MAX(rules->initial, 1), "a request is waiting");
    }
    if (!is_busy && now >= bedtime(a, rules))
        return choose(a, 0, "there has been no request for %.0f s", now - a->last_busy);
    return false;
}

bool autoscaler_review(struct autoscaler *a, const struct scaling_rules *rules, bool is_busy,
                       double last_request, double now)
{
    a->last_busy = is_busy || rules->needs_proof ? now : fmax(a->last_busy, last_request);
    bool has_changed = keep_to_limits(a, rules, is_busy, now);
    if (a->wanted == 0 || rules->max <= MAX(rules->min, 1))
        a->window_end = INFINITY;
    else
        a->window_end = fmin(a->window_end, next_window_end(rules, now));
    return has_changed;
}

/* The replicas that each measure asks for. */
struct needs {
    double cpu, queue, rate, most;
};

static struct needs needs_of(const struct scaling_rules *rules, const struct load *load)
{
    struct needs needs = {load->cpu / rules->cpu_target, load->requests / rules->queue_target,
                          rules->rate_target > 0 ? load->rate / rules->rate_target : 0};
    needs.most = fmax(fmax(needs.cpu, needs.queue), needs.rate);
    return needs;
}

struct load_text {
    char text[128];
};

static struct load_text describe(const struct scaling_rules *rules, const struct load *load)
{
    struct load_text out;
    double each = 1.0 / MAX(load->ready, 1);
    struct needs needs = needs_of(rules, load);
    if (needs.cpu >= needs.most)
        snprintf(out.text, sizeof out.text, "CPU use is %.0f%%, against a target of %.0f%%",
                 100 * load->cpu * each, 100 * rules->cpu_target);
    else if (needs.rate >= needs.most)
        snprintf(out.text, sizeof out.text,
                 "each replica has %.0f requests a minute, against a target of %.0f",
                 load->rate * each, rules->rate_target);
    else
        snprintf(out.text, sizeof out.text,
                 "each replica has %.1f requests under way or waiting, against a target of %g",
                 load->requests * each, rules->queue_target);
    return out;
}

static bool scale_up(struct autoscaler *a, const struct scaling_rules *rules,
                     const struct load *load, double need, double now)
{
    if (a->wanted >= rules->max || load->ready < a->wanted)
        return false; /* those that are coming may be enough */
    bool was_told = a->lacks_room;
    a->lacks_room = load->room == 0;
    if (a->lacks_room)
        return !was_told && choose(a, a->wanted, "%s, but there is no room for another replica%s%s",
                                   describe(rules, load).text, load->limit ? " in " : "",
                                   load->limit ? load->limit : "");
    double since_down = now - a->last_down, patient_seconds = a->patience * rules->down_seconds;
    if (since_down < patient_seconds)
        a->patience = MIN(2 * a->patience, MOST_PATIENCE);
    else if (isfinite(since_down) && since_down > MOST_PATIENCE * patient_seconds)
        a->patience = 1;
    unsigned most = MIN(MIN(rules->max, a->wanted + load->room), a->wanted * MOST_GROWTH);
    a->last_down = -INFINITY;
    return choose(a, (unsigned)fmin(ceil(need), most), "%s", describe(rules, load).text);
}

static bool scale_down(struct autoscaler *a, const struct scaling_rules *rules,
                       const struct load *load, double need, double now)
{
    if (isnan(a->low_since)) {
        a->low_since = now - rules->up_seconds;
        a->low_peak = 0;
    }
    a->low_peak = fmax(a->low_peak, need);
    if (now - a->low_since < a->patience * rules->down_seconds)
        return false;
    a->last_down = now;
    unsigned enough = (unsigned)ceil(a->low_peak / LOW), least = MAX(rules->min, 1);
    return choose(a, CLAMP(enough, least, a->wanted - 1), "the load has been low for %.0f s: %s",
                  now - a->low_since, describe(rules, load).text);
}

bool autoscaler_close_window(struct autoscaler *a, const struct scaling_rules *rules,
                             const struct load *load, double now)
{
    a->window_end = next_window_end(rules, now);
    /* More replicas would not relieve one that keeps a CPU busy by itself. */
    double need = load->requests > 0 ? needs_of(rules, load).most : 0;
    if (a->wanted > MAX(rules->min, 1) && need <= LOW * (a->wanted - 1))
        return scale_down(a, rules, load, need, now);
    a->low_since = NAN;
    return need > HIGH * a->wanted && scale_up(a, rules, load, need, now);
}

double autoscaler_due(const struct autoscaler *a, const struct scaling_rules *rules)
{
    return fmin(a->window_end, bedtime(a, rules));
}
