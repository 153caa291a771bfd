#include "platform/control/kfp/step/launched.h"

#include "platform/control/batch/batch_job.h"
#include "platform/control/custom_job.h"
#include "platform/control/job_resource.h"
#include "platform/control/training/pipeline.h"
#include "platform/control/tuning/tuning_job.h"

static bool cancel_batch(struct txn *t, const char *name, struct err *err)
{
    return job_resource_cancel(t, &batch_job_kind, name, err);
}

static const struct {
    const char *method;
    bool (*cancel)(struct txn *t, const char *name, struct err *err);
} makers[] = {
    {"/CreateCustomJob", custom_job_cancel},
    {"/CreateHyperparameterTuningJob", tuning_job_cancel},
    {"/CreateBatchPredictionJob", cancel_batch},
    {"/CreateTrainingPipeline", pipeline_cancel},
};

/* Its receipts (api/rpc/receipts.h) name what it made. */
void launched_cancel(struct txn *t, const char *launcher)
{
    for (size_t i = 0; i < COUNT_OF(makers); i++) {
        struct cursor c = sql_query(t,
                                    "SELECT json_extract(response, '$.name') FROM receipts "
                                    "WHERE job = ? AND method GLOB '*' || ?",
                                    sql_text(launcher), sql_text(makers[i].method));
        struct err has_ended;
        if (cursor_next(&c))
            makers[i].cancel(t, path_format("%s", cursor_text(&c, 0)).text, &has_ended);
    }
}
