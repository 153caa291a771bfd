/* tensorboards.h: what the files of TensorboardService share. What its resources mean is in
 * control/tensorboard/tensorboard.h. */
#pragma once
#include "platform/api/rpc/kind.h"

#define TENSORBOARDS VERTEX "TensorboardService/"

/* For name_allow. */
#define TENSORBOARD_PATTERN "tensorboards/*"
#define EXPERIMENT_PATTERN TENSORBOARD_PATTERN "/experiments/*"
#define RUN_PATTERN EXPERIMENT_PATTERN "/runs/*"
#define TIME_SERIES_PATTERN RUN_PATTERN "/timeSeries/*"

extern const struct rpc_service tensorboard_service, tensorboard_experiment_service,
    tensorboard_run_service, time_series_service, time_series_data_service;

/* name_allow for a name in a batch, which must be `outer` or lie below it. */
MUST_USE bool tensorboard_allow_within(struct rpc *rpc, const struct name *outer, const char *text,
                                       const char *pattern, struct name *name, struct err *err);

/* A time series' points lie in a series (db/series.h). Unless they are scalars, each value there
 * is a count of blobs, and what the client sent lies in tensorboard_values. */
struct time_series {
    int64_t id;
    const char *type;   /* its "valueType" */
    const char *member; /* of a TimeSeriesDataPoint, that holds a value of that type */
};

MUST_USE bool time_series_find(struct txn *t, const char *name, struct time_series *series,
                               struct err *err);

json_t *time_series_write_run(struct rpc *rpc, struct err *err);
json_t *time_series_write_experiment(struct rpc *rpc, struct err *err);
