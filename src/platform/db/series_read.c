/* Reading a series in the order of arrival, or of steps. */
#include "platform/db/series_chunk.h"

#define WALK_MAX_BYTES GIB /* of points that overlap in their steps, at 32 bytes each */

size_t series_history(struct txn *t, int64_t id, int64_t *position, struct series_point *out,
                      size_t capacity)
{
    struct cursor c = sql_query(t,
                                "SELECT position, points FROM series_chunks WHERE series = ?1 AND "
                                "position > ?2 - ?3 AND position + count > ?2 ORDER BY position",
                                sql_int(id), sql_int(*position), sql_int(CHUNK_MAX_POINTS));
    size_t count = 0;
    for (struct chunk chunk; count < capacity && cursor_next(&c);) {
        chunk_read(&c, 1, &chunk);
        int64_t first = cursor_int(&c, 0);
        size_t i = *position > first ? (size_t)(*position - first) : 0;
        while (i < chunk.count && count < capacity)
            out[count++] = chunk.points[i++];
        *position = first + (int64_t)i;
    }
    return count;
}

/* A walk reads chunks in order of their nearest step. Their points wait in a heap until no later
 * chunk can hold one that comes before them. */
struct waiting {
    struct series_point point;
    int64_t position;
};

struct walk {
    struct buf heap;
    bool descends, has_visited, is_stopped;
    int64_t visited_step;
    bool (*visit)(void *context, struct series_point point);
    void *context;
};

static bool step_precedes(const struct walk *w, int64_t a, int64_t b)
{
    return w->descends ? a > b : a < b;
}

static bool precedes(const struct walk *w, const struct waiting *a, const struct waiting *b)
{
    return a->point.step == b->point.step ? a->position > b->position
                                          : step_precedes(w, a->point.step, b->point.step);
}

static void heap_push(struct walk *w, struct waiting item)
{
    if (!buf_reserve(&w->heap, sizeof item))
        return;
    struct waiting *items = (struct waiting *)w->heap.data;
    size_t i = w->heap.size / sizeof item;
    for (; i && precedes(w, &item, &items[(i - 1) / 2]); i = (i - 1) / 2)
        items[i] = items[(i - 1) / 2];
    items[i] = item;
    w->heap.size += sizeof item;
}

static struct waiting heap_pop(struct walk *w)
{
    struct waiting *items = (struct waiting *)w->heap.data, top = items[0];
    w->heap.size -= sizeof top;
    size_t count = w->heap.size / sizeof top, i = 0;
    for (size_t child; (child = 2 * i + 1) < count; i = child) {
        child += child + 1 < count && precedes(w, &items[child + 1], &items[child]);
        if (!precedes(w, &items[child], &items[count]))
            break;
        items[i] = items[child];
    }
    items[i] = items[count];
    return top;
}

/* Visits the waiting points that come before `*bound`, or all of them if it is NULL. */
static void release(struct walk *w, const int64_t *bound)
{
    while (w->heap.size && !w->heap.failed && !w->is_stopped &&
           (!bound || step_precedes(w, ((struct waiting *)w->heap.data)->point.step, *bound))) {
        struct series_point point = heap_pop(w).point;
        if (!w->has_visited || point.step != w->visited_step)
            w->is_stopped = !w->visit(w->context, point);
        w->has_visited = true;
        w->visited_step = point.step;
    }
}

void series_walk(struct txn *t, int64_t id, struct step_range range, bool descends,
                 bool (*visit)(void *context, struct series_point point), void *context)
{
    struct walk w = {BUF_WITH_LIMIT(WALK_MAX_BYTES), descends, .visit = visit, .context = context};
    struct cursor c =
        sql_query(t,
                  "SELECT id, position, iif(?4, high_step, low_step) FROM series_chunks "
                  "WHERE series = ?1 AND high_step >= ?2 AND low_step <= ?3 "
                  "ORDER BY iif(?4, ~high_step, low_step)",
                  sql_int(id), sql_int(range.first), sql_int(range.last), sql_int(descends));
    for (struct chunk chunk; !w.is_stopped && !w.heap.failed && cursor_next(&c);) {
        int64_t position = cursor_int(&c, 1);
        release(&w, &(int64_t){cursor_int(&c, 2)});
        chunk_load(t, cursor_int(&c, 0), &chunk);
        for (size_t i = 0; i < chunk.count; i++)
            if (chunk.points[i].step >= range.first && chunk.points[i].step <= range.last)
                heap_push(&w, (struct waiting){chunk.points[i], position + (int64_t)i});
    }
    release(&w, NULL);
    if (w.heap.failed)
        series_fail(t, ERR_RESOURCE_EXHAUSTED,
                    "the series has too many points out of order to sort; ask for fewer steps");
    buf_fini(&w.heap);
}
