#include "platform/control/rollout/judge.h"

#include <math.h>

#include "base/number.h"

#define TRAFFIC_CHECKS 4
/* Callers' own mistakes reach both versions, and would otherwise drown the difference in noise. */
#define REFUSAL_ALLOWANCE 0.5
#define GOOD_SHARE_OF_SLOW_WINDOWS (2.0 / 3)

static const struct latency_check {
    enum check check;
    const char *name;
    double quantile;
    uint64_t window; /* the least requests that each version has in one */
} latency_checks[LATENCY_CHECKS] = {
    {CHECK_LATENCY, "the median", 0.5, 5},
    {CHECK_TAIL, "the 95th percentile", 0.95, 40},
};

static uint64_t total_of(const uint64_t histogram[LATENCY_BUCKETS])
{
    uint64_t total = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        total += histogram[i];
    return total;
}

static double quantile_ms(const uint64_t histogram[LATENCY_BUCKETS], double quantile)
{
    double rank = quantile * (double)total_of(histogram), low = 0;
    for (size_t i = 0; i + 1 < LATENCY_BUCKETS; i++) {
        double count = (double)histogram[i], high = latency_bucket_seconds(i) * 1e3;
        if (count > 0 && rank <= count)
            return low + (high - low) * rank / count;
        rank -= count;
        low = high;
    }
    return low;
}

/* A window is one vote, however many requests it holds and however slow they were. Both versions
 * share the machine's mood during it, and a stall spoils only the votes that it covers. */
static bool is_slow(uint64_t window[SIDES][LATENCY_BUCKETS], double quantile,
                    const struct standards *s)
{
    /* With the larger share, requests also wait for each other inside the replica. */
    double load = MAX(1, (double)total_of(window[SIDE_NEW]) / (double)total_of(window[SIDE_OLD]));
    double limit_ms =
        quantile_ms(window[SIDE_OLD], quantile) * s->latency_ratio * load + s->latency_ms;
    return quantile_ms(window[SIDE_NEW], quantile) > limit_ms;
}

static void add_window(struct latency_tally *tally, uint64_t window[SIDES][LATENCY_BUCKETS],
                       bool was_slow)
{
    tally->windows++;
    tally->slow_windows += was_slow;
    for (size_t side = 0; side < SIDES; side++)
        for (size_t i = 0; i < LATENCY_BUCKETS; i++)
            tally->histogram[side][i] += window[side][i];
}

/* The router's counts start again if a model is published anew. */
static uint64_t rise(uint64_t before, uint64_t now)
{
    return now >= before ? now - before : now;
}

static void observe_latency(struct judge *j, size_t which, const struct standards *standards,
                            const struct model_traffic now[SIDES])
{
    const struct latency_check *check = &latency_checks[which];
    uint64_t(*window)[LATENCY_BUCKETS] = j->open_windows[which];
    for (size_t side = 0; side < SIDES; side++)
        for (size_t i = 0; i < LATENCY_BUCKETS; i++)
            window[side][i] += rise(j->last[side].replica_latency[i], now[side].replica_latency[i]);
    if (total_of(window[SIDE_OLD]) < check->window || total_of(window[SIDE_NEW]) < check->window)
        return;
    bool was_slow = is_slow(window, check->quantile, standards);
    add_window(&j->step.latency[which], window, was_slow);
    add_window(&j->whole.latency[which], window, was_slow);
    memset(window, 0, sizeof j->open_windows[which]);
}

static void count_requests(struct traffic_tally *tally, const struct model_traffic before[SIDES],
                           const struct model_traffic now[SIDES], bool is_settling)
{
    for (size_t side = 0; side < SIDES; side++) {
        const struct model_traffic *a = &before[side], *b = &now[side];
        uint64_t errors = rise(a->failed, b->failed);
        errors += is_settling ? 0 : rise(a->turned_away, b->turned_away);
        uint64_t refusals = rise(a->bad_requests, b->bad_requests);
        tally->errors[side] += errors;
        tally->refusals[side] += refusals;
        tally->requests[side] += errors + refusals + rise(a->answered, b->answered);
    }
}

void judge_observe(struct judge *j, const struct standards *standards,
                   const struct model_traffic now[SIDES], bool is_settling)
{
    if (j->has_last) {
        count_requests(&j->step, j->last, now, is_settling);
        count_requests(&j->whole, j->last, now, is_settling);
        for (size_t i = 0; i < LATENCY_CHECKS && !is_settling; i++)
            observe_latency(j, i, standards, now);
    }
    memcpy(j->last, now, sizeof j->last);
    j->has_last = true;
}

void judge_begin_step(struct judge *j)
{
    j->step = (struct traffic_tally){0};
    memset(j->open_windows, 0, sizeof j->open_windows);
}

static double share_of(uint64_t hits, uint64_t trials)
{
    return trials ? (double)hits / (double)trials : 0;
}

static struct finding compare_shares(const uint64_t hits[SIDES], const uint64_t requests[SIDES],
                                     double allowance, const char *verb, const struct standards *s)
{
    double old = share_of(hits[SIDE_OLD], requests[SIDE_OLD]);
    double new = share_of(hits[SIDE_NEW], requests[SIDE_NEW]);
    double surely = bounds_of_share(hits[SIDE_NEW], requests[SIDE_NEW], s->alarm_risk / 2).low -
                    bounds_of_share(hits[SIDE_OLD], requests[SIDE_OLD], s->alarm_risk / 2).high;
    double at_most = bounds_of_share(hits[SIDE_NEW], requests[SIDE_NEW], s->pass_risk / 2).high -
                     bounds_of_share(hits[SIDE_OLD], requests[SIDE_OLD], s->pass_risk / 2).low;
    double tolerance = s->errors + allowance * old;
    enum standing standing = standing_of(surely, new - old, at_most, tolerance);
    bool is_worse = standing == STANDING_WORSE;
    return finding_of(standing,
                      "the new version %s %s of %s requests (%.1f%%) and the old %.1f%%, a rise of "
                      "at %s %.1f points where %.3g is tolerated",
                      verb, number_with_commas(hits[SIDE_NEW]).text,
                      number_with_commas(requests[SIDE_NEW]).text, 100 * new, 100 * old,
                      is_worse ? "least" : "most", 100 * (is_worse ? surely : at_most),
                      100 * tolerance);
}

/* A sign test on the windows: the canary is slow if it is so in more than half of them. */
static struct finding compare_latency(const struct latency_tally *t,
                                      const struct latency_check *check, const struct standards *s)
{
    if (t->windows == 0)
        return finding_of(STANDING_UNKNOWN, "too few requests have been timed to compare %s",
                          check->name);
    enum standing standing = STANDING_UNKNOWN;
    if (bounds_of_share(t->slow_windows, t->windows, s->alarm_risk).low > 0.5)
        standing = STANDING_WORSE;
    else if (2 * t->slow_windows > t->windows)
        standing = STANDING_SUSPECT;
    else if (bounds_of_share(t->slow_windows, t->windows, s->pass_risk).high <=
             GOOD_SHARE_OF_SLOW_WINDOWS)
        standing = STANDING_GOOD;
    return finding_of(standing,
                      "%s is %.2f ms against the old version's %.2f ms, and was over the limit "
                      "(%.3g times that, plus %g ms) in %s of %s windows",
                      check->name, quantile_ms(t->histogram[SIDE_NEW], check->quantile),
                      quantile_ms(t->histogram[SIDE_OLD], check->quantile), s->latency_ratio,
                      s->latency_ms, number_with_commas(t->slow_windows).text,
                      number_with_commas(t->windows).text);
}

static void compare(const struct traffic_tally *t, const struct standards *s,
                    struct finding findings[TRAFFIC_CHECKS])
{
    findings[CHECK_ERRORS] = compare_shares(t->errors, t->requests, 0, "failed", s);
    findings[CHECK_REFUSALS] =
        compare_shares(t->refusals, t->requests, REFUSAL_ALLOWANCE, "refused", s);
    for (size_t i = 0; i < LATENCY_CHECKS; i++)
        findings[latency_checks[i].check] = compare_latency(&t->latency[i], &latency_checks[i], s);
}

void judge_traffic(const struct judge *j, const struct standards *standards,
                   struct finding findings[CHECK_COUNT])
{
    struct finding of_step[TRAFFIC_CHECKS];
    compare(&j->whole, standards, findings);
    compare(&j->step, standards, of_step);
    for (size_t i = 0; i < TRAFFIC_CHECKS; i++)
        if (of_step[i].standing >= STANDING_SUSPECT && of_step[i].standing > findings[i].standing)
            findings[i] = of_step[i];
}

enum verdict judge_verdict(const struct finding findings[CHECK_COUNT], bool is_last_step)
{
    enum verdict verdict = VERDICT_PASS;
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        enum standing standing = findings[i].standing;
        if (standing == STANDING_WORSE)
            return VERDICT_FAIL;
        if (standing == STANDING_SUSPECT || (standing == STANDING_UNKNOWN && is_last_step))
            verdict = VERDICT_WAIT;
    }
    return verdict;
}

/* Passing needs no such split, because every check must pass. */
double judge_share_risk(double risk, size_t step_count)
{
    return risk / (double)(TRAFFIC_CHECKS * (step_count + 1) + (CHECK_COUNT - TRAFFIC_CHECKS));
}
