#include "platform/scheduler/backfill.h"

#include <stdlib.h>

#include "base/mem.h"
#include "platform/scheduler/tally.h"

struct ending {
    const struct gang *gang;
    int64_t start_us, end_us;
};

static struct ending ending_of(const struct scene *scene, const struct gang *g)
{
    int64_t start_us = g->is_active ? g->since_us : scene->now_us;
    return (struct ending){g, start_us, g->longest_us == NEVER ? NEVER : start_us + g->longest_us};
}

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;
    if (a->end_us != b->end_us)
        return a->end_us < b->end_us ? -1 : 1;
    if (a->start_us != b->start_us)
        return a->start_us < b->start_us ? -1 : 1;
    return (a->gang->id > b->gang->id) - (a->gang->id < b->gang->id);
}

/* The jobs that have claims in those books, the first to end first. */
static size_t list_endings(struct scene *scene, const struct tally *tally, enum scope scope,
                           struct ending *endings)
{
    size_t count = 0;
    for (size_t i = 0; i < scene->holder_count; i++) {
        const struct gang *g = scene->holders[i];
        if (!g->is_spot && !g->is_service && tally_of(scene, g, scope) == tally)
            endings[count++] = ending_of(scene, g);
    }
    qsort(endings, count, sizeof *endings, compare_endings);
    return count;
}

/* Ends jobs on paper until the gang fits, and then puts them back. */
static struct promise foresee(struct scene *scene, const struct gang *g, enum scope scope)
{
    const struct tally *tally = tally_of(scene, g, scope);
    struct ending *endings = NEW_ARRAY(struct ending, scene->holder_count + 1);
    size_t count = list_endings(scene, tally, scope, endings), ended = 0;
    struct promise promise = {g, scene->now_us};
    for (;; ended++) {
        struct amount charge = tally_charge(g, scope);
        struct amount room =
            amount_minus(amount_minus(tally->limit, &tally->claimed), &tally->kept);
        promise.spare = amount_minus(room, &charge);
        if (amount_fits(&charge, room) || ended == count)
            break;
        tally_remove(scene, endings[ended].gang);
        promise.time_us = endings[ended].end_us;
    }
    while (ended)
        tally_enter(scene, endings[--ended].gang);
    free(endings);
    return promise;
}

void backfill_promise(struct scene *scene, const struct gang *g)
{
    for (enum scope scope = 0; scope <= g->decision.scope; scope++) {
        struct tally *tally = tally_of(scene, g, scope);
        if (!tally || tally->promise.gang)
            continue;
        /* Whatever passed it in its pool would add to the growth that it waits for. */
        bool awaits_growth = scope == SCOPE_POOL && g->decision.scope != SCOPE_POOL;
        tally->promise =
            awaits_growth ? (struct promise){g, scene->now_us} : foresee(scene, g, scope);
    }
}

static bool needs_spare(const struct scene *scene, const struct gang *g, const struct tally *tally)
{
    return tally && tally->promise.gang &&
           (g->longest_us > LONGEST_PASSING_US ||
            scene->now_us + g->longest_us > tally->promise.time_us);
}

enum dimension backfill_first_lack(struct scene *scene, const struct gang *g, enum scope scope)
{
    const struct tally *tally = tally_of(scene, g, scope);
    if (!needs_spare(scene, g, tally))
        return DIM_COUNT;
    struct amount charge = tally_charge(g, scope);
    return amount_first_lack(&charge, tally->promise.spare);
}

void backfill_take(struct scene *scene, const struct gang *g)
{
    EACH_SCOPE(scope) {
        struct tally *tally = tally_of(scene, g, scope);
        struct amount charge = tally_charge(g, scope);
        if (needs_spare(scene, g, tally))
            amount_add(&tally->promise.spare, &charge, -1);
    }
}
