/* Choosing the points that stand for a series in a chart. */
#include <assert.h>

#include "base/mem.h"
#include "platform/db/series_chunk.h"

#define MAX_MARKED_STEPS ((uint64_t)1 << 27) /* at a bit each */

struct plotter {
    struct chart chart; /* holds every point, until there are too many */
    size_t max_points;
    struct step_range range;
    uint64_t span_steps; /* or 0 for all that there can be */
    struct outline *spans;
    size_t span_count;
    struct outline *span; /* the last that was used, and its steps */
    struct step_range span_range;
};

static struct outline *span_of(struct plotter *p, int64_t step)
{
    if (p->span && step >= p->span_range.first && step <= p->span_range.last)
        return p->span;
    uint64_t offset = (uint64_t)step - (uint64_t)p->range.first;
    uint64_t index = p->span_steps ? offset / p->span_steps : 0;
    uint64_t first = (uint64_t)p->range.first + index * p->span_steps;
    uint64_t rest = MIN(p->span_steps - 1, (uint64_t)p->range.last - first);
    p->span_range = (struct step_range){(int64_t)first, (int64_t)(first + rest)};
    return p->span = &p->spans[index];
}

static bool is_thinned(const struct plotter *p)
{
    return p->chart.total > (int64_t)p->max_points;
}

static bool plot(void *context, struct series_point point)
{
    struct plotter *p = context;
    p->chart.total++;
    if (!is_thinned(p))
        p->chart.points[p->chart.count++] = point;
    outline_add(span_of(p, point.step), point);
    return true;
}

static bool is_within(struct step_range range, int64_t step)
{
    return step >= range.first && step <= range.last;
}

/* A chunk that lies within one span is not read: its outline does as well. */
static void plot_chunks(struct txn *t, int64_t id, struct plotter *p)
{
    struct cursor c = sql_query(t,
                                "SELECT id, count, low_step, high_step, outline FROM series_chunks "
                                "WHERE series = ? AND high_step >= ? AND low_step <= ? "
                                "ORDER BY position",
                                sql_int(id), sql_int(p->range.first), sql_int(p->range.last));
    for (struct chunk chunk; cursor_next(&c);) {
        int64_t low = cursor_int(&c, 2), high = cursor_int(&c, 3);
        if (is_thinned(p) && is_within(p->range, low) && is_within(p->range, high) &&
            span_of(p, low) == span_of(p, high)) {
            struct outline outline = outline_read(&c, 4);
            outline_merge(span_of(p, low), &outline);
            p->chart.total += cursor_int(&c, 1);
            continue;
        }
        chunk_load(t, cursor_int(&c, 0), &chunk);
        for (size_t i = 0; i < chunk.count; i++)
            if (is_within(p->range, chunk.points[i].step))
                plot(p, chunk.points[i]);
    }
}

/* Goes back from the last point to arrive, and marks each step as it is seen. Only a range too wide
 * for that needs its points in order. */
static void plot_survivors(struct txn *t, int64_t id, struct plotter *p)
{
    uint64_t width = (uint64_t)p->range.last - (uint64_t)p->range.first;
    if (width >= MAX_MARKED_STEPS) {
        series_walk(t, id, p->range, false, plot, p);
        return;
    }
    uint64_t *marks = NEW_ARRAY(uint64_t, width / 64 + 1);
    struct cursor c = sql_query(t,
                                "SELECT points FROM series_chunks WHERE series = ? AND "
                                "high_step >= ? AND low_step <= ? ORDER BY position DESC",
                                sql_int(id), sql_int(p->range.first), sql_int(p->range.last));
    for (struct chunk chunk; cursor_next(&c);) {
        chunk_read(&c, 0, &chunk);
        for (size_t i = chunk.count; i-- > 0;) {
            uint64_t offset = (uint64_t)chunk.points[i].step - (uint64_t)p->range.first;
            if (offset > width || marks[offset / 64] >> offset % 64 & 1)
                continue;
            marks[offset / 64] |= (uint64_t)1 << offset % 64;
            plot(p, chunk.points[i]);
        }
    }
    free(marks);
}

static void keep(struct plotter *p, size_t from, struct series_point point)
{
    for (size_t i = from; i < p->chart.count; i++)
        if (!point_compare(&p->chart.points[i], &point))
            return;
    if (p->chart.count < p->max_points)
        p->chart.points[p->chart.count++] = point;
}

/* There is room for all, unless the chart is of fewer than five points. */
static void keep_outlines(struct plotter *p)
{
    struct outline whole = {0};
    for (size_t i = 0; i < p->span_count; i++)
        outline_merge(&whole, &p->spans[i]);
    p->chart.count = 0;
    for (const struct outline *span = p->spans; span < p->spans + p->span_count; span++) {
        size_t from = p->chart.count;
        if (span->has_any && span->latest.step == whole.latest.step)
            keep(p, from, span->latest);
        if (span->has_finite) {
            keep(p, from, span->highest);
            keep(p, from, span->lowest);
        }
        if (span->has_odd)
            keep(p, from, span->odd);
        if (span->has_any && span->earliest.step == whole.earliest.step)
            keep(p, from, span->earliest);
    }
}

struct chart series_chart(struct txn *t, int64_t id, struct chart_query query)
{
    assert(query.max_points >= 1 && query.max_points <= CHART_MAX_POINTS);
    struct series_facts facts = series_facts(t, id);
    struct plotter p = {
        .max_points = MIN(query.max_points, (size_t)facts.count),
        .range = {MAX(query.range.first, facts.earliest.step),
                  MIN(query.range.last, facts.latest.step)},
    };
    if (!facts.count || p.range.first > p.range.last)
        return p.chart;
    p.span_count = (MAX(p.max_points, 5) - 2) / (facts.is_finite ? 2 : 3);
    p.span_steps = ((uint64_t)p.range.last - (uint64_t)p.range.first) / p.span_count + 1;
    p.spans = NEW_ARRAY(struct outline, p.span_count);
    p.chart.points = NEW_ARRAY(struct series_point, p.max_points);

    if (query.hides_replaced && !facts.is_ascending)
        plot_survivors(t, id, &p);
    else
        plot_chunks(t, id, &p);
    if (is_thinned(&p))
        keep_outlines(&p);
    qsort(p.chart.points, p.chart.count, sizeof *p.chart.points, point_compare);
    free(p.spans);
    return p.chart;
}
