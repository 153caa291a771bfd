/* Writing points to Tensorboard time series. */
#include "base/json_real.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/api/rpc/tensorboards.h"
#include "platform/control/tensorboard/tensorboard.h"

bool time_series_find(struct txn *t, const char *name, struct time_series *series, struct err *err)
{
    static const struct time_series types[] = {
        {0, SCALAR_TYPE, "scalar"}, {0, "TENSOR", "tensor"}, {0, "BLOB_SEQUENCE", "blobs"}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *series = types[i];
        if ((series->id = series_find(t, name, series->type)))
            return true;
    }
    return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
}

static bool check_blobs(const json_t *blobs, struct err *err)
{
    for (size_t i = 0; i < json_array_size(blobs); i++)
        if (json_object_get(json_array_get(blobs, i), "data"))
            return err_set(err, ERR_UNIMPLEMENTED,
                           "blobs.values[%zu].data is not supported: put the blob under the "
                           "Tensorboard's blobStoragePathPrefix, and give its id",
                           i);
    return true;
}

/* Stores a value that is no scalar at once, and leaves the point itself to the caller. */
static bool read_point(const struct rpc *rpc, struct txn *t, const struct time_series *series,
                       const json_t *given, struct series_point *point, struct err *err)
{
    const json_t *value = json_object_get(given, series->member);
    if (!value)
        return err_set(err, ERR_INVALID_ARGUMENT, "a point of a %s time series needs \"%s\"",
                       series->type, series->member);
    point->step = strtoll(json_get_string(given, "step"), NULL, 10);
    if (!timestamp_parse(json_slice(json_object_get(given, "wallTime")), &point->time_us))
        point->time_us = rpc->start_us;
    if (strcmp(series->type, SCALAR_TYPE) == 0) {
        if (!json_read_real(json_object_get(value, "value"), &point->value))
            point->value = 0;
        return true;
    }
    const json_t *blobs = json_object_get(value, "values");
    point->value = (double)json_array_size(blobs);
    sql_run(t, "REPLACE INTO tensorboard_values VALUES (?, ?, ?)", sql_int(series->id),
            sql_int(point->step), sql_json(value));
    return check_blobs(blobs, err);
}

static bool write_series(const struct rpc *rpc, struct txn *t, const struct name *run,
                         const json_t *data, struct err *err)
{
    const char *id = json_get_string(data, "tensorboardTimeSeriesId");
    const char *type = json_get_string(data, "valueType");
    struct time_series series;
    if (!name_check_id(slice_of(id), err))
        return err_wrap(err, "tensorboardTimeSeriesId");
    if (!time_series_find(t, name_of_child(rpc->call, run, "timeSeries", id).text, &series, err))
        return false;
    if (strcmp(type, series.type) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "valueType must be the time series' own, %s",
                       series.type);

    const json_t *values = json_object_get(data, "values");
    size_t count = json_array_size(values);
    struct series_point *points = NEW_ARRAY(struct series_point, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = read_point(rpc, t, &series, json_array_get(values, i), &points[i], err) ||
             err_wrap(err, "values[%zu]", i);
    if (ok)
        series_append(t, series.id, points, count);
    free(points);
    return ok;
}

static bool write_run(const struct rpc *rpc, struct txn *t, const struct name *run,
                      const json_t *request, struct err *err)
{
    const json_t *all = json_object_get(request, "timeSeriesData");
    for (size_t i = 0; i < json_array_size(all); i++)
        if (!write_series(rpc, t, run, json_array_get(all, i), err))
            return err_wrap(err, "timeSeriesData[%zu]", i);
    return true;
}

/* Neither is audited: the record would be a hundred times the size of the point. */

json_t *time_series_write_run(struct rpc *rpc, struct err *err)
{
    struct name run;
    if (!name_allow(rpc, rpc_string(rpc, "tensorboardRun"), RUN_PATTERN, ONE_REGION, &run, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    return db_end(t, write_run(rpc, t, &run, rpc->request, err), err) ? json_object() : NULL;
}

json_t *time_series_write_experiment(struct rpc *rpc, struct err *err)
{
    const json_t *requests = json_object_get(rpc->request, "writeRunDataRequests");
    size_t count = json_array_size(requests);
    struct name experiment, *runs = arena_alloc(rpc->call->arena, count * sizeof *runs);
    bool ok = name_allow(rpc, rpc_string(rpc, "tensorboardExperiment"), EXPERIMENT_PATTERN,
                         ONE_REGION, &experiment, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = tensorboard_allow_within(
                 rpc, &experiment, json_get_string(json_array_get(requests, i), "tensorboardRun"),
                 RUN_PATTERN, &runs[i], err) ||
             err_wrap(err, "writeRunDataRequests[%zu]", i);
    if (!ok)
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_run(rpc, t, &runs[i], json_array_get(requests, i), err) ||
             err_wrap(err, "writeRunDataRequests[%zu]", i);
    return db_end(t, ok, err) ? json_object() : NULL;
}
