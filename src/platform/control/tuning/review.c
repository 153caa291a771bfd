#include "platform/control/tuning/review.h"

#include "base/timestamp.h"
#include "platform/control/job_resource.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/limits.h"
#include "platform/control/tuning/trial.h"
#include "platform/control/tuning/trial_job.h"

struct count {
    size_t live, queued; /* the second are among the first */
    size_t failed, others_ended;
    size_t last_failed; /* its id */
};

static struct count count_trials(struct txn *t, const struct tuning *u)
{
    struct cursor c = sql_query(t,
                                "SELECT count(job_state), sum(job_state = 'JOB_STATE_QUEUED'), "
                                "sum(outcome = 'failed'), sum(outcome IN ('finished', 'stopped')), "
                                "max(iif(outcome = 'failed', trial, 0)) "
                                "FROM trial_jobs WHERE tuning = ?",
                                sql_text(u->name));
    if (!cursor_next(&c))
        return (struct count){0};
    return (struct count){(size_t)cursor_int(&c, 0), (size_t)cursor_int(&c, 1),
                          (size_t)cursor_int(&c, 2), (size_t)cursor_int(&c, 3),
                          (size_t)cursor_int(&c, 4)};
}

/* Vertex AI reports a program's own failure as INVALID_ARGUMENT. */
static void blame_failures(struct tuning *u, struct count n, const char *rule)
{
    const json_t *trial = json_array_get(u->trials, n.last_failed - 1);
    tuning_close(u, ERR_INVALID_ARGUMENT, "%zu %s failed, %s. Trial %zu, the job %s: %s", n.failed,
                 n.failed == 1 ? "trial" : "trials", rule, n.last_failed,
                 path_name(json_get_string(trial, "customJob")),
                 json_get_string(trial, "infeasibleReason"));
}

/* Google documents the first of the two defaults, and gives no numbers for the second. */
static void judge_failures(struct tuning *u, struct count n)
{
    size_t limit = json_get_count(u->resource, "maxFailedTrialCount");
    if (limit && n.failed >= limit)
        blame_failures(u, n, "which is the job's maxFailedTrialCount");
    else if (!limit && n.failed && !n.others_ended)
        blame_failures(u, n, "and none had finished; maxFailedTrialCount can allow that");
    else if (!limit && n.failed >= DEFAULT_FAILURES && n.failed > n.others_ended)
        blame_failures(u, n, "which is more than half; maxFailedTrialCount can allow that");
}

static bool stop_all(struct txn *t, struct tuning *u, const char *reason, struct err *err)
{
    for (size_t i = 0; i < json_array_size(u->trials); i++)
        if (!trial_job_stop(t, u, json_array_get(u->trials, i), reason, err))
            return false;
    return true;
}

static void tell_of_best(struct txn *t, const struct tuning *u, const json_t *optimal)
{
    if (json_array_size(optimal) == 0)
        tuning_say(t, u, SEVERITY_WARNING, "No trial is feasible, so there is no best trial.");
    for (size_t i = 0; i < json_array_size(optimal); i++) {
        const json_t *trial = json_array_get(optimal, i);
        struct buf text = BUF_WITH_LIMIT(MIB);
        trial_add_metrics(&text, trial);
        buf_add(&text, SLICE(", from "));
        trial_add_parameters(&text, trial);
        tuning_say(t, u, SEVERITY_INFO, "Trial %s is %s, with %s.", json_get_string(trial, "id"),
                   json_array_size(optimal) > 1 ? "on the Pareto front" : "the best",
                   buf_string(&text));
        buf_fini(&text);
    }
}

static void end(struct txn *t, struct tuning *u, struct count n)
{
    json_t *optimal = advice_optimal(&u->study, u->trials);
    if (n.failed && json_array_size(optimal) == 0)
        blame_failures(u, n, "and there is no best trial");
    tell_of_best(t, u, optimal);
    json_decref(optimal);
    tuning_say(t, u, u->code && u->code != ERR_CANCELLED ? SEVERITY_ERROR : SEVERITY_INFO, "%s",
               u->verdict);
    job_resource_show(u->resource, &(struct progress){STAGE_ENDED, u->code, u->verdict});
}

static enum stage stage_of(const struct tuning *u, struct count n)
{
    if (u->code == ERR_CANCELLED)
        return STAGE_CANCELLING;
    if (json_object_get(u->resource, "startTime"))
        return STAGE_RUNNING;
    return n.live && n.queued == n.live ? STAGE_QUEUED : STAGE_STARTING;
}

bool tuning_review(struct txn *t, struct tuning *u, size_t *wanted, struct err *err)
{
    trial_jobs_follow(t, u);
    struct count n = count_trials(t, u);
    struct allowance allowed = limits_judge(&u->study, u->resource, u->trials, timestamp_now());
    size_t left = json_get_count(u->resource, "maxTrialCount") - json_array_size(u->trials);
    judge_failures(u, n);
    if (left == 0)
        tuning_close(u, 0, "The tuning job has run all its trials.");
    else if (allowed.reached)
        tuning_close(u, 0, "The tuning job has reached its %s.", allowed.reached);

    const char *reason = u->code == ERR_CANCELLED ? "the tuning job was cancelled"
                         : u->code                ? "the tuning job has failed"
                         : allowed.stops_running  ? "the study has reached a limit"
                                                  : NULL;
    if (reason && !stop_all(t, u, reason, err))
        return false;

    size_t places = json_get_count(u->resource, "parallelTrialCount") - n.live;
    *wanted = *u->verdict ? 0 : MIN(MIN(places, left), allowed.room);
    u->due_us = *wanted ? 0 : allowed.review_us;
    if (*u->verdict && n.live == 0)
        end(t, u, n);
    else
        job_resource_show(u->resource, &(struct progress){stage_of(u, n)});
    return true;
}
