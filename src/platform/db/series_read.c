/* Reading a series in the order of arrival, or of steps. */
#include "base/mem.h"
#include "platform/db/series_chunk.h"

#define WALK_MAX_POINTS 10000000 /* that overlap in their steps, at 40 bytes each */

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

/* A walk merges chunks. It reads them in order of their nearest step, and each waits in a heap,
 * sorted, until no later chunk can hold a point that comes before its next one. */
struct waiting {
    int64_t rank, position; /* the first is the step, or its complement in a walk that descends */
    struct series_point point;
};

struct run {
    size_t count, next;
    struct waiting items[];
};

struct walk {
    struct run **heap;
    size_t run_count, capacity, point_count;
    bool has_visited, is_stopped;
    int64_t visited_rank;
    bool (*visit)(void *context, struct series_point point);
    void *context;
};

/* Of the points at one step, the last to arrive comes first. */
static int compare_waiting(const void *a, const void *b)
{
    const struct waiting *x = a, *y = b;
    if (x->rank != y->rank)
        return x->rank < y->rank ? -1 : 1;
    return (x->position < y->position) - (x->position > y->position);
}

static bool precedes(const struct run *a, const struct run *b)
{
    return compare_waiting(&a->items[a->next], &b->items[b->next]) < 0;
}

static struct run *run_new(const struct chunk *chunk, int64_t position, struct step_range range,
                           bool descends)
{
    struct run *run = mem_new(1, sizeof *run + chunk->count * sizeof *run->items);
    bool is_sorted = true;
    for (size_t n = 0; n < chunk->count; n++) {
        size_t i = descends ? chunk->count - 1 - n : n;
        struct series_point point = chunk->points[i];
        if (point.step < range.first || point.step > range.last)
            continue;
        struct waiting *item = &run->items[run->count++];
        *item = (struct waiting){descends ? ~point.step : point.step, position + (int64_t)i, point};
        is_sorted &= run->count == 1 || item[-1].rank < item->rank;
    }
    if (!is_sorted)
        qsort(run->items, run->count, sizeof *run->items, compare_waiting);
    return run;
}

static void heap_push(struct walk *w, struct run *run)
{
    if (!run->count) {
        free(run);
        return;
    }
    if (w->run_count == w->capacity) {
        w->capacity = 2 * w->capacity + 1;
        w->heap = mem_resize(w->heap, w->run_count, w->capacity, sizeof(struct run *));
    }
    size_t i = w->run_count++;
    for (; i && precedes(run, w->heap[(i - 1) / 2]); i = (i - 1) / 2)
        w->heap[i] = w->heap[(i - 1) / 2];
    w->heap[i] = run;
    w->point_count += run->count;
}

/* Moves past the first point. */
static void heap_advance(struct walk *w)
{
    struct run *run = w->heap[0];
    if (++run->next == run->count) {
        w->point_count -= run->count;
        free(run);
        if (--w->run_count == 0)
            return;
        run = w->heap[w->run_count];
    }
    size_t i = 0;
    for (size_t child; (child = 2 * i + 1) < w->run_count; i = child) {
        child += child + 1 < w->run_count && precedes(w->heap[child + 1], w->heap[child]);
        if (!precedes(w->heap[child], run))
            break;
        w->heap[i] = w->heap[child];
    }
    w->heap[i] = run;
}

/* Visits the waiting points whose ranks are below `*bound`, or all of them if it is NULL. */
static void release(struct walk *w, const int64_t *bound)
{
    for (; w->run_count && !w->is_stopped; heap_advance(w)) {
        const struct waiting *first = &w->heap[0]->items[w->heap[0]->next];
        if (bound && first->rank >= *bound)
            return;
        if (!w->has_visited || first->rank != w->visited_rank)
            w->is_stopped = !w->visit(w->context, first->point);
        w->has_visited = true;
        w->visited_rank = first->rank;
    }
}

void series_walk(struct txn *t, int64_t id, struct step_range range, bool descends,
                 bool (*visit)(void *context, struct series_point point), void *context)
{
    struct walk w = {.visit = visit, .context = context};
    struct cursor c =
        sql_query(t,
                  "SELECT id, position, iif(?4, ~high_step, low_step) FROM series_chunks "
                  "WHERE series = ?1 AND high_step >= ?2 AND low_step <= ?3 ORDER BY 3",
                  sql_int(id), sql_int(range.first), sql_int(range.last), sql_int(descends));
    for (struct chunk chunk; !w.is_stopped && cursor_next(&c);) {
        release(&w, &(int64_t){cursor_int(&c, 2)});
        chunk_load(t, cursor_int(&c, 0), &chunk);
        heap_push(&w, run_new(&chunk, cursor_int(&c, 1), range, descends));
        if (w.point_count > WALK_MAX_POINTS) {
            series_fail(t, ERR_RESOURCE_EXHAUSTED,
                        "the series has too many points out of order to sort; ask for fewer steps");
            w.is_stopped = true;
        }
    }
    release(&w, NULL);
    while (w.run_count)
        free(w.heap[--w.run_count]);
    free(w.heap);
}
