/* Reading the points of Tensorboard time series. Of those at one step, the last written counts. */
#include <errno.h>
#include <inttypes.h>

#include "base/json_real.h"
#include "base/timestamp.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/paging.h"
#include "platform/api/rpc/tensorboard_usage.h"
#include "platform/api/rpc/tensorboards.h"
#include "platform/control/tensorboard/tensorboard.h"

/* These are Google's. */
#define DEFAULT_POINTS ((size_t)1000)
#define MAX_POINTS ((size_t)10000)
#define BATCH_TENSOR_POINTS ((size_t)100)

#define MAX_BATCH 100
#define MAX_VALUE_BYTES (32 * MIB) /* of the tensors in one answer */

static bool narrow_by_test(const struct filter *test, struct step_range *range)
{
    char *end;
    errno = 0;
    int64_t step = strtoll(test->value, &end, 10);
    enum comparator is = test->comparator;
    if (test->is_negated || test->path_size != 1 || strcmp(test->path[0], "step") != 0 ||
        is == IS_UNEQUAL || is == HAS || is == IS_SET || errno || end == test->value || *end)
        return false;
    if ((is == IS_LESS && step == INT64_MIN) || (is == IS_GREATER && step == INT64_MAX))
        *range = (struct step_range){INT64_MAX, INT64_MIN};
    else if (is != IS_LESS && is != IS_AT_MOST)
        range->first = MAX(range->first, step + (is == IS_GREATER));
    if (is != IS_GREATER && is != IS_AT_LEAST && range->first <= range->last)
        range->last = MIN(range->last, step - (is == IS_LESS));
    return true;
}

static bool read_range(const struct rpc *rpc, struct step_range *range, struct err *err)
{
    struct filter *filter;
    *range = ALL_STEPS;
    if (!filter_parse(rpc->call->arena, rpc_string(rpc, "filter"), &filter, err))
        return false;
    const struct filter *test = filter && filter->kind == FILTER_ALL ? filter->first : filter;
    for (; test; test = test->next)
        if (test->kind != FILTER_TEST || !narrow_by_test(test, range))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "filter: it can only bound the step, as in step >= 100 AND step < 200");
    return true;
}

/* Points on their way into an answer. */
struct points {
    struct txn *txn;
    struct time_series series;
    json_t *items;
    size_t value_bytes;
};

static json_t *value_new(struct points *p, struct series_point point)
{
    if (strcmp(p->series.type, SCALAR_TYPE) == 0) {
        bool is_default = point.value == 0 && !signbit(point.value);
        return json_pack("{so*}", "value", is_default ? NULL : json_of_real(point.value));
    }
    struct cursor c =
        sql_query(p->txn, "SELECT value FROM tensorboard_values WHERE series = ? AND step = ?",
                  sql_int(p->series.id), sql_int(point.step));
    if (!cursor_next(&c))
        return NULL;
    p->value_bytes += cursor_bytes(&c, 0).size;
    return cursor_new_json(&c, 0);
}

static void points_add(struct points *p, struct series_point point)
{
    json_array_append_new(p->items,
                          json_pack("{so* ss so*}", p->series.member, value_new(p, point),
                                    "wallTime", timestamp_format(point.time_us).text, "step",
                                    point.step ? json_sprintf("%" PRId64, point.step) : NULL));
}

/* A new TimeSeriesData, with a chart of the series that `p` has found. */
static json_t *sample(struct points *p, const char *name, struct step_range range,
                      size_t max_points, bool wants_all, struct err *err)
{
    struct chart chart =
        series_chart(p->txn, p->series.id, (struct chart_query){range, max_points, true});
    bool fits = !wants_all || chart.total <= (int64_t)max_points;
    p->items = json_array();
    for (size_t i = 0; fits && i < chart.count; i++) {
        points_add(p, chart.points[i]);
        fits = p->value_bytes <= MAX_VALUE_BYTES;
    }
    json_t *data = NULL;
    if (fits)
        data = json_pack("{ss ss sO*}", "tensorboardTimeSeriesId", path_name(name), "valueType",
                         p->series.type, "values", chart.count ? p->items : NULL);
    else
        err_format(err, ERR_OUT_OF_RANGE,
                   "%s has too much for one answer; ExportTensorboardTimeSeriesData gives pages",
                   name);
    json_decref(p->items);
    free(chart.points);
    return data;
}

static json_t *end_view(struct rpc *rpc, struct txn *t, const struct name *name, json_t *answer,
                        struct err *err)
{
    answer = own_end_read(t, answer, err);
    if (answer)
        tensorboard_note_view(rpc->call, name);
    return answer;
}

static bool allow_series(struct rpc *rpc, struct name *name, struct step_range *range,
                         struct err *err)
{
    return name_allow(rpc, rpc_string(rpc, "tensorboardTimeSeries"), TIME_SERIES_PATTERN,
                      ONE_REGION, name, err) &&
           read_range(rpc, range, err);
}

static json_t *read_one(struct rpc *rpc, struct err *err)
{
    json_int_t asked = json_integer_value(json_object_get(rpc->request, "maxDataPoints"));
    struct name name;
    struct step_range range;
    if (!allow_series(rpc, &name, &range, err))
        return NULL;
    if (asked < -1 || asked > (json_int_t)MAX_POINTS) {
        err_format(err, ERR_INVALID_ARGUMENT, "maxDataPoints must be from 1 to %zu, or -1 for all",
                   MAX_POINTS);
        return NULL;
    }
    size_t max_points = asked < 0 ? CHART_MAX_POINTS : asked ? (size_t)asked : DEFAULT_POINTS;
    struct points p = {db_begin_read(rpc->call->platform->db)};
    json_t *data = time_series_find(p.txn, name.text, &p.series, err)
                       ? sample(&p, name.text, range, max_points, asked < 0, err)
                       : NULL;
    return end_view(rpc, p.txn, &name, data ? json_pack("{so}", "timeSeriesData", data) : NULL,
                    err);
}

static json_t *sample_all(struct points *p, const struct name *names, size_t count, struct err *err)
{
    json_t *all = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *data = NULL;
        if (time_series_find(p->txn, names[i].text, &p->series, err))
            data =
                sample(p, names[i].text, ALL_STEPS,
                       strcmp(p->series.type, SCALAR_TYPE) ? BATCH_TENSOR_POINTS : DEFAULT_POINTS,
                       false, err);
        if (json_array_append_new(all, data) != 0) {
            json_decref(all);
            return NULL;
        }
    }
    return json_pack("{so}", "timeSeriesData", all);
}

static json_t *read_batch(struct rpc *rpc, struct err *err)
{
    const json_t *given = json_object_get(rpc->request, "timeSeries");
    size_t count = json_array_size(given);
    struct name tensorboard, names[MAX_BATCH];
    bool ok = name_allow(rpc, rpc_string(rpc, "tensorboard"), TENSORBOARD_PATTERN, ONE_REGION,
                         &tensorboard, err) &&
              (count <= MAX_BATCH || err_set(err, ERR_INVALID_ARGUMENT,
                                             "read at most %d time series at once", MAX_BATCH));
    for (size_t i = 0; ok && i < count; i++)
        ok =
            tensorboard_allow_within(rpc, &tensorboard, json_string_value(json_array_get(given, i)),
                                     TIME_SERIES_PATTERN, &names[i], err) ||
            err_wrap(err, "timeSeries[%zu]", i);
    if (!ok)
        return NULL;
    struct points p = {db_begin_read(rpc->call->platform->db)};
    return end_view(rpc, p.txn, &tensorboard, sample_all(&p, names, count, err), err);
}

/* A page's position is the step that it starts from. */
struct export
{
    struct points points;
    struct paging paging;
};

static bool export_point(void *context, struct series_point point)
{
    struct export *e = context;
    if (json_array_size(e->points.items) == e->paging.max_count ||
        e->points.value_bytes > PAGE_MAX_BYTES / 2) {
        e->paging.page.next = json_integer(point.step);
        return false;
    }
    points_add(&e->points, point);
    return true;
}

static bool read_order(const struct rpc *rpc, bool *descends, struct err *err)
{
    struct slice rest = slice_trim(slice_of(rpc_string(rpc, "orderBy")));
    bool is_by_step = !rest.size || slice_equal(slice_take_until(&rest, ' '), SLICE("step"));
    rest = slice_trim(rest);
    *descends = slice_is_word(rest, "desc");
    return (is_by_step && (*descends || !rest.size || slice_is_word(rest, "asc"))) ||
           err_set(err, ERR_INVALID_ARGUMENT, "orderBy must be \"step\" or \"step desc\"");
}

static json_t *export(struct rpc *rpc, struct err *err)
{
    struct name name;
    struct step_range range;
    struct export e = {0};
    bool descends;
    if (!allow_series(rpc, &name, &range, err) || !read_order(rpc, &descends, err) ||
        !paging_start(&e.paging, rpc, name.text, DEFAULT_POINTS, err))
        return NULL;
    size_t asked = (size_t)json_integer_value(json_object_get(rpc->request, "pageSize"));
    e.paging.max_count = asked ? MIN(asked, MAX_POINTS) : DEFAULT_POINTS;
    if (e.paging.after)
        *(descends ? &range.last : &range.first) = json_integer_value(e.paging.after);

    struct txn *t = e.points.txn = db_begin_read(rpc->call->platform->db);
    e.points.items = e.paging.page.items = json_array();
    bool ok = time_series_find(t, name.text, &e.points.series, err);
    if (ok)
        series_walk(t, e.points.series.id, range, descends, export_point, &e);
    return end_view(rpc, t, &name, paging_finish(&e.paging, ok), err);
}

static const struct field_rule rules[] = {
    {"tensorboard", HONOURED},
    {"tensorboardExperiment", HONOURED},
    {"tensorboardRun", HONOURED},
    {"tensorboardTimeSeries", HONOURED},
    {"timeSeries", HONOURED},
    {"timeSeriesData", VERBATIM}, /* the descriptors call a blob's id output only */
    {"writeRunDataRequests", VERBATIM},
    {"maxDataPoints", HONOURED},
    {"filter", HONOURED},
    {"orderBy", HONOURED},
    {"pageSize", HONOURED},
    {"pageToken", HONOURED},
    {NULL},
};

static const struct rpc_method methods[] = {
    {TENSORBOARDS "WriteTensorboardRunData", "aiplatform.tensorboardRuns.write",
     time_series_write_run, rules,
     "All or none, and not audited. A blob's `data` is refused: give its `id`."},
    {TENSORBOARDS "WriteTensorboardExperimentData", "aiplatform.tensorboardExperiments.write",
     time_series_write_experiment, rules, "The same."},
    {TENSORBOARDS "ReadTensorboardTimeSeriesData", "aiplatform.tensorboardTimeSeries.read",
     read_one, rules,
     "A sample is not random, but [keeps the spikes](metrics.md#charts). -1 gives up to 100,000 "
     "points. The filter bounds `step`."},
    {TENSORBOARDS "BatchReadTensorboardTimeSeriesData",
     "aiplatform.tensorboardTimeSeries.batchRead", read_batch, rules,
     "Up to 100 series, each sampled to 1,000 scalars or 100 other values."},
    {TENSORBOARDS "ExportTensorboardTimeSeriesData", "aiplatform.tensorboardTimeSeries.read",
     export, rules, "By `step`, or `step desc`. The filter bounds `step`."},
    {TENSORBOARDS "ReadTensorboardSize", "aiplatform.tensorboards.get", tensorboard_read_size,
     rules, "The bytes of its points in the database, without the blobs."},
    {TENSORBOARDS "ReadTensorboardUsage", "aiplatform.tensorboards.get", tensorboard_read_usage,
     rules, "A view is a day on which the user read its data."},
    {NULL},
};

const struct rpc_service time_series_data_service = {"Tensorboard data", methods};
