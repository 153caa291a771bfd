#include "platform/executor/remote/holdings.h"

#include "base/mem.h"
#include "platform/executor/remote/booking.h"

static bool is_same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static bool is_same_order(const struct cluster_order *a, const struct cluster_order *b)
{
    bool is_same =
        strcmp(a->id, b->id) == 0 && a->post_count == b->post_count && a->may_grow == b->may_grow;
    for (size_t i = 0; is_same && i < a->post_count; i++) {
        const struct post *p = &a->posts[i], *q = &b->posts[i];
        is_same = p->cpus == q->cpus && p->memory_bytes == q->memory_bytes &&
                  p->accelerator_count == q->accelerator_count &&
                  is_same_text(p->accelerator, q->accelerator) &&
                  is_same_text(p->machine_type, q->machine_type);
    }
    return is_same;
}

static const struct sighting *find(const struct holdings *h, const struct cluster_order *order)
{
    for (size_t i = 0; h && i < h->count; i++)
        if (is_same_order(&h->orders[i], order))
            return &h->sightings[i];
    return NULL;
}

bool holdings_wish(struct holdings **current, const struct pool_plan *plans, size_t count)
{
    struct holdings *h = NEW(struct holdings);
    *h = (struct holdings){.users = 1, .count = count};
    h->orders = arena_alloc(&h->arena, (count + 1) * sizeof *h->orders);
    h->sightings = arena_alloc(&h->arena, (count + 1) * sizeof *h->sightings);
    bool differs = !*current || (*current)->count != count;
    for (size_t i = 0; i < count; i++) {
        h->orders[i] = booking_of_pool(&h->arena, &plans[i]);
        const struct sighting *known = find(*current, &h->orders[i]);
        if (known)
            h->sightings[i] = *known;
        h->sightings[i].id = h->orders[i].id;
        differs |= !known;
    }
    holdings_release(differs ? *current : h);
    if (differs)
        *current = h;
    return differs;
}

void holdings_release(struct holdings *h)
{
    if (!h || --h->users)
        return;
    arena_fini(&h->arena);
    free(h);
}

bool holdings_have(const struct holdings *h, const struct pool_plan *plan, struct err *why)
{
    struct arena arena = {0};
    struct cluster_order order = booking_of_pool(&arena, plan);
    const struct sighting *s = find(h, &order);
    arena_fini(&arena);
    if (s && s->state == CLUSTER_FAILED)
        return err_set(why, ERR_FAILED_PRECONDITION, "the cluster refuses it: %s", s->reason);
    return (s && s->state == CLUSTER_PLACED) ||
           err_set(why, ERR_UNAVAILABLE, "It waits for the cluster%s%s.",
                   s && *s->reason ? ": " : "", s ? s->reason : "");
}
