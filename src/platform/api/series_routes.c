/* The routes that list, chart and export series (db/series.h), whatever owns them. */
#include <errno.h>
#include <inttypes.h>

#include "base/json_real.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/api/own_api.h"
#include "platform/control/metrics/job_metrics.h"
#include "platform/control/tensorboard/run_series.h"
#include "platform/control/tensorboard/tensorboard.h"
#include "platform/db/resources.h"

#define DEFAULT_POINTS 1000

static bool allow(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    return call_allow(call, slice_of(request->parts[0]), "aiplatform.tensorboardTimeSeries.read",
                      call_format(call, "projects/%s/series", request->parts[0]), err);
}

static json_t *point_new(struct series_point point)
{
    return json_pack("{sI so ss}", "step", (json_int_t)point.step, "value",
                     json_of_real(point.value), "time", timestamp_format(point.time_us).text);
}

/* `c` has rows of id and name. */
static json_t *summarise(struct txn *t, struct cursor c)
{
    json_t *all = json_array();
    while (cursor_next(&c)) {
        struct series_facts facts = series_facts(t, cursor_int(&c, 0));
        bool has_finite = facts.count && !isnan(facts.lowest.value);
        json_array_append_new(
            all, json_pack("{sI so sI so* so* so*}", "id", (json_int_t)cursor_int(&c, 0), "name",
                           json_of_slice(cursor_bytes(&c, 1)), "count", (json_int_t)facts.count,
                           "latest", facts.count ? point_new(facts.latest) : NULL, "lowest",
                           has_finite ? point_new(facts.lowest) : NULL, "highest",
                           has_finite ? point_new(facts.highest) : NULL));
    }
    return all;
}

static json_t *list_of_job(const struct own_request *request, struct err *err)
{
    if (!allow(request, err))
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    json_t *answer = job_metrics_describe(t, &request->call->project, request->parts[1], err);
    if (answer)
        json_object_set_new(answer, "series",
                            summarise(t, series_list(t, json_get_string(answer, "name"))));
    return own_end_read(t, answer, err);
}

/* The stored form of a name in the call's project. */
static const char *read_owner(struct call *call, struct err *err)
{
    const char *given = parameters_get(&call->query, "of");
    const char *number = call_format(call, "%" PRId64, call->project.number);
    struct slice rest = slice_of(given ? given : "");
    bool is_name = slice_take_prefix(&rest, SLICE("projects/"));
    struct slice project = slice_take_until(&rest, '/');
    if (is_name && (slice_equal(project, slice_of(number)) ||
                    slice_equal(project, slice_of(call->project.id))))
        return call_format(call, "projects/%s/%s", number, rest.data);
    err_format(err, ERR_INVALID_ARGUMENT,
               "\"of\" must be the full name of a job, an experiment run's context or a "
               "Tensorboard run, in the project %s",
               call->project.id);
    return NULL;
}

static struct cursor series_of(struct txn *t, const char *owner)
{
    struct slice collection = slice_between(owner, path_name(owner));
    if (slice_ends_with(collection, SLICE("/contexts/")))
        return run_series_list(t, owner);
    return slice_ends_with(collection, SLICE("/runs/")) ? tensorboard_list_scalars(t, owner)
                                                        : series_list(t, owner);
}

static json_t *list(const struct own_request *request, struct err *err)
{
    const char *owner = allow(request, err) ? read_owner(request->call, err) : NULL;
    if (!owner)
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    json_t *resource = resource_get(t, owner, err);
    json_t *answer =
        resource ? json_pack("{so}", "series", summarise(t, series_of(t, owner))) : NULL;
    json_decref(resource);
    return own_end_read(t, answer, err);
}

static bool read_integer(const struct own_request *request, const char *name, int64_t least,
                         int64_t most, int64_t *value, struct err *err)
{
    const char *text = parameters_get(&request->call->query, name);
    if (!text)
        return true;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (errno || end == text || *end)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s must be a whole number, not \"%s\"", name,
                       text_shown(slice_of(text)).text);
    return (*value >= least && *value <= most) ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s must be from %" PRId64 " to %" PRId64, name,
                   least, most);
}

static bool find(const struct own_request *request, struct txn *t, int64_t *id, struct err *err)
{
    struct call *call = request->call;
    if (!own_read_number(request->parts[1], "a series' id", id, err))
        return false;
    const char *owner = series_owner(t, *id);
    const char *prefix = call_format(call, "projects/%" PRId64 "/", call->project.number);
    return (owner && slice_starts_with(slice_of(owner), slice_of(prefix))) ||
           err_set(err, ERR_NOT_FOUND, "the project %s has no series %" PRId64, call->project.id,
                   *id);
}

/* Takes `points`. */
static json_t *columns_new(struct series_point *points, size_t count, const char *key,
                           int64_t number)
{
    json_t *steps = json_array(), *values = json_array(), *times = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(steps, json_integer(points[i].step));
        json_array_append_new(values, json_of_real(points[i].value));
        json_array_append_new(times, json_integer(points[i].time_us));
    }
    free(points);
    return json_pack("{sI so so so}", key, (json_int_t)number, "steps", steps, "values", values,
                     "microseconds", times);
}

static json_t *chart(const struct own_request *request, struct err *err)
{
    struct step_range range = ALL_STEPS;
    int64_t id = 0, max_points = DEFAULT_POINTS;
    if (!allow(request, err) ||
        !read_integer(request, "firstStep", INT64_MIN, INT64_MAX, &range.first, err) ||
        !read_integer(request, "lastStep", INT64_MIN, INT64_MAX, &range.last, err) ||
        !read_integer(request, "maxPoints", 1, CHART_MAX_POINTS, &max_points, err))
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    if (!find(request, t, &id, err))
        return own_end_read(t, NULL, err);
    struct chart c = series_chart(t, id, (struct chart_query){range, (size_t)max_points});
    return own_end_read(t, columns_new(c.points, c.count, "total", c.total), err);
}

static json_t *history(const struct own_request *request, struct err *err)
{
    int64_t id = 0, position = 0, max_points = DEFAULT_POINTS;
    if (!allow(request, err) || !read_integer(request, "position", 0, INT64_MAX, &position, err) ||
        !read_integer(request, "maxPoints", 1, CHART_MAX_POINTS, &max_points, err))
        return NULL;
    struct txn *t = db_begin_read(request->call->platform->db);
    if (!find(request, t, &id, err))
        return own_end_read(t, NULL, err);
    struct series_point *points = NEW_ARRAY(struct series_point, (size_t)max_points);
    size_t count = series_history(t, id, &position, points, (size_t)max_points);
    return own_end_read(t, columns_new(points, count, "nextPosition", position), err);
}

const struct own_route series_routes[] = {
    {"GET", "projects/*/jobs/*/metrics", list_of_job},
    {"GET", "projects/*/series", list},
    {"GET", "projects/*/series/*/chart", chart},
    {"GET", "projects/*/series/*/points", history},
    {0},
};
