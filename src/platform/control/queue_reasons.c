#include "platform/control/queue_reasons.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/file.h"
#include "base/timestamp.h"
#include "platform/scheduler/backfill.h"
#include "platform/scheduler/tally.h"

/* What is lacking, and where. */
struct lack {
    const struct census *census;
    const struct tally *tally;
    const struct reserve *reserve;
    struct decision decision;
};

PRINTF_LIKE(2) static void add(struct wait_reason *out, const char *format, ...)
{
    size_t size = strlen(out->text);
    va_list args;
    va_start(args, format);
    vsnprintf(out->text + size, sizeof out->text - size, format, args);
    va_end(args);
}

static struct lack lack_of(const struct census *s, const struct tenant *tenant,
                           const struct reserve *reserve, struct decision v)
{
    const struct tally *tally = v.scope == SCOPE_SITE              ? &s->scene.site
                                : v.scope == SCOPE_POOL && reserve ? &reserve->tally
                                                                   : &tenant->tally;
    return (struct lack){s, tally, reserve, v};
}

struct amount_text amount_format(const struct policy *policy, const struct amount *a)
{
    struct amount_text out;
    struct machine_size size = {a->of[DIM_MILLICPUS], a->of[DIM_MEMORY_BYTES]};
    size_t used = (size_t)snprintf(out.text, sizeof out.text, "%s", machine_size_format(size).text);
    for (size_t i = 0; i < policy->accelerator_kinds && used < sizeof out.text; i++)
        if (a->of[DIM_ACCELERATORS + i])
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, ", with %lld %s",
                                     (long long)a->of[DIM_ACCELERATORS + i],
                                     policy->accelerators[i].name);
    return out;
}

static bool is_serving(enum dimension d)
{
    return d == DIM_SERVING_MILLICPUS || d == DIM_SERVING_MEMORY_BYTES;
}

/* The part of `a` that is lacking. CPUs and memory go together, unless only one has a limit. */
static struct amount_text figure(const struct lack *lack, const struct amount *a)
{
    struct amount_text out;
    enum dimension d = lack->decision.dimension;
    enum dimension cpus = is_serving(d) ? DIM_SERVING_MILLICPUS : DIM_MILLICPUS, memory = cpus + 1;
    const int64_t *limit = lack->tally->limit.of;
    long long n = a->of[d];
    if (d >= DIM_ACCELERATORS)
        snprintf(out.text, sizeof out.text, "%lld %s", n,
                 lack->census->yard->policy.accelerators[d - DIM_ACCELERATORS].name);
    else if (d == DIM_JOBS || d == DIM_REPLICAS)
        snprintf(out.text, sizeof out.text, "%lld %s%s", n, d == DIM_JOBS ? "job" : "replica",
                 n == 1 ? "" : "s");
    else if (limit[cpus] < UNLIMITED && limit[memory] < UNLIMITED)
        snprintf(out.text, sizeof out.text, "%s",
                 machine_size_format((struct machine_size){a->of[cpus], a->of[memory]}).text);
    else if (d == cpus)
        snprintf(out.text, sizeof out.text, "%.10g CPU%s", (double)n / 1000, n == 1000 ? "" : "s");
    else
        snprintf(out.text, sizeof out.text, "%.4g GiB", (double)n / (double)GIB);
    return out;
}

static void add_limit(struct wait_reason *out, const struct lack *lack)
{
    const struct census *s = lack->census;
    enum dimension d = lack->decision.dimension;
    struct amount_text limit = figure(lack, &lack->tally->limit);
    if (lack->decision.scope == SCOPE_POOL)
        add(out, "the %s that the pool %s may grow to", limit.text,
            path_name(s->reservations[lack->reserve - s->scene.reserves].pool));
    else if (lack->decision.scope == SCOPE_PROJECT)
        add(out, "the project's quota of %s", limit.text);
    else if (d >= DIM_ACCELERATORS)
        add(out, "the site's %s", limit.text);
    else
        add(out, "the %s that the site allows%s", limit.text,
            d == DIM_JOBS   ? " (jobs.max_running)"
            : is_serving(d) ? " (jobs.serving_budget)"
                            : "");
}

static bool is_a_count(enum dimension d)
{
    return d == DIM_JOBS || d == DIM_REPLICAS;
}

/* Spot jobs are in the way of spot jobs alone, and idle reservations of all others. */
static void add_shortage(struct wait_reason *out, const struct lack *lack,
                         const struct amount *need, bool is_spot)
{
    const struct tally *tally = lack->tally;
    enum dimension d = lack->decision.dimension;
    bool is_for_good = lack->decision.ruling == RULED_SHUT_OUT;
    const struct amount *held = is_spot       ? &tally->used
                                : is_for_good ? &tally->standing
                                              : &tally->claimed;
    const char *who = is_serving(d)                ? "running replicas"
                      : is_for_good                ? "pools and replicas"
                      : is_spot                    ? "running work"
                      : tally->standing.of[d] == 0 ? "running jobs"
                      : d >= DIM_ACCELERATORS || lack->decision.scope == SCOPE_PROJECT
                          ? "jobs, pools and replicas"
                          : "running jobs and pools";
    if (is_a_count(d))
        add(out, "There %s running already, of ",
            held->of[d] == 1 ? "is 1" : path_format("are %lld", (long long)held->of[d]).text);
    else
        add(out, "It needs %s, but %s hold%s %s of ", figure(lack, need).text, who,
            is_spot ? "s" : "", figure(lack, held).text);
    add_limit(out, lack);
    add(out, is_for_good ? ". No job's end will make room." : ".");
}

static void add_behind(struct wait_reason *out, const struct lack *lack, const struct gang *g)
{
    const struct census *s = lack->census;
    const struct tally *tally = lack->tally;
    const struct gang *first = !g ? NULL : g->is_spot ? tally->first_borrower : tally->promise.gang;
    if (!first || (!g->is_spot && tally->kept.of[lack->decision.dimension] > 0)) {
        add(out, "It would fit, but %s is kept for pools and replicas that asked first.",
            figure(lack, &tally->kept).text);
        return;
    }
    add(out, "It would fit, but the room is kept for a job ahead of it, which needs %s.",
        amount_format(&s->yard->policy, &first->need).text);
    int64_t gap_us = MIN(tally->promise.time_us - s->scene.now_us, LONGEST_PASSING_US);
    long long minutes = (gap_us / SECOND_US - (int64_t)s->yard->policy.stop_grace_seconds) / 60;
    if (!g->is_spot && minutes > 0)
        add(out, " A job with a timeout of up to %lldm could pass that one.", minutes);
}

struct wait_reason reason_too_large(struct census *s, const struct tenant *tenant,
                                    const struct reserve *reserve, const struct amount *need,
                                    struct decision decision)
{
    struct lack lack = lack_of(s, tenant, reserve, decision);
    struct wait_reason out = {""};
    add(&out, "it needs %s%s, which is more than ",
        is_a_count(decision.dimension) ? "a place for " : "", figure(&lack, need).text);
    add_limit(&out, &lack);
    return out;
}

static void add_place(struct wait_reason *out, const struct gang *g)
{
    if (g->is_service)
        return;
    if (g->place)
        add(out, " %zu %s ahead of it%s.", g->place, g->place == 1 ? "is" : "are",
            g->is_spot ? " among spot jobs" : "");
    else
        add(out, " It is next%s.", g->is_spot ? " among spot jobs" : "");
}

struct wait_reason reason_of_gang(struct census *s, const struct gang *g)
{
    struct lack lack = lack_of(s, g->tenant, g->reserve, g->decision);
    struct amount need = tally_use(g, g->decision.scope);
    struct wait_reason out = {""};
    switch (g->decision.ruling) {
    case RULED_HELD:
        add(&out, "%s", g->hold);
        break;
    case RULED_TOO_LARGE:
        add(&out, "It cannot start as things stand: %s.",
            reason_too_large(s, g->tenant, g->reserve, &need, g->decision).text);
        break;
    case RULED_SHUT_OUT:
        add_shortage(&out, &lack, &need, false);
        break;
    case RULED_DEADLOCK:
        add(&out,
            "It needs %s, and the accelerators are held by jobs that have been waiting for "
            "jobs of their own for %lld s (jobs.patience_seconds).",
            amount_format(&s->yard->policy, &g->need).text,
            (long long)((s->scene.now_us - g->since_us) / SECOND_US));
        break;
    case RULED_NO_ROOM:
        add_shortage(&out, &lack, &need, g->is_spot);
        add_place(&out, g);
        break;
    case RULED_BEHIND:
        add_behind(&out, &lack, g);
        add_place(&out, g);
        break;
    case RULED_CLEARING:
        add(&out, "It starts within about %d s, when spot jobs have made way for its %s.",
            (int)s->yard->policy.stop_grace_seconds,
            amount_format(&s->yard->policy, &g->need).text);
        break;
    default:
        add(&out, "It is about to start.");
    }
    return out;
}

struct wait_reason reason_of_reserve(struct census *s, const struct reserve *r)
{
    struct lack lack = lack_of(s, r->tenant, NULL, r->decision);
    struct amount more = amount_excess(r->wanted, &r->reserved);
    struct wait_reason out = {""};
    if (r->decision.ruling == RULED_BEHIND)
        add_behind(&out, &lack, NULL);
    else if (r->decision.ruling == RULED_START)
        add(&out, "Its room is about to be reserved.");
    else if (r->decision.ruling)
        add_shortage(&out, &lack, &more, false);
    return out;
}
