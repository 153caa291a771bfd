#include "platform/control/quota.h"

#include <math.h>

#include "base/text.h"
#include "platform/control/yard.h"

#define LARGEST_LIMIT 1e9

static const struct quota_metric plain_metrics[QUOTA_METRICS - ACCELERATOR_KINDS] = {
    {"cpus", offsetof(struct quota, millicpus), 1000},
    {"memory_gib", offsetof(struct quota, memory_bytes), (int64_t)GIB},
    {"jobs", offsetof(struct quota, jobs), 1},
    {"replicas", offsetof(struct quota, replicas), 1},
    {"predictions", offsetof(struct quota, predictions), 1},
};

struct quota_metric quota_metric(int index)
{
    int kind = index - (int)COUNT_OF(plain_metrics);
    if (kind < 0)
        return plain_metrics[index];
    return (struct quota_metric){
        accelerator_names[kind],
        offsetof(struct quota, accelerators) + (size_t)kind * sizeof(int64_t), 1};
}

bool quota_find_metric(const char *name, struct quota_metric *metric, struct err *err)
{
    struct nearest nearest = {slice_of(name)};
    for (int i = 0; i < QUOTA_METRICS; i++) {
        *metric = quota_metric(i);
        if (strcmp(name, metric->name) == 0)
            return true;
        nearest_offer(&nearest, slice_of(metric->name));
    }
    err_format(err, ERR_INVALID_ARGUMENT,
               "there is no quota \"%s\"; there are cpus, memory_gib, jobs, replicas, predictions "
               "and accelerators such as NVIDIA_L4",
               text_shown(slice_of(name)).text);
    nearest_suggest(&nearest, err);
    return false;
}

int64_t quota_get(const struct quota *quota, struct quota_metric metric)
{
    int64_t amount;
    memcpy(&amount, (const char *)quota + metric.offset, sizeof amount);
    return amount;
}

static void put(struct quota *quota, struct quota_metric metric, int64_t amount)
{
    memcpy((char *)quota + metric.offset, &amount, sizeof amount);
}

static bool read_limit(struct quota_metric metric, const json_t *limit, int64_t *amount,
                       struct err *err)
{
    *amount = QUOTA_NONE;
    if (slice_is_word(json_slice(limit), "unlimited"))
        return true;
    double number = json_number_value(limit);
    bool must_be_whole = metric.unit == 1;
    if (!json_is_number(limit) || number < 0 || number > LARGEST_LIMIT ||
        (must_be_whole && number != floor(number)))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"%s\" must be a %snumber from 0 to a billion, or \"unlimited\"",
                       metric.name, must_be_whole ? "whole " : "");
    *amount = llround(number * (double)metric.unit);
    return true;
}

bool quota_read_defaults(const json_t *section, struct quota *defaults, struct err *err)
{
    for (int i = 0; i < QUOTA_METRICS; i++)
        put(defaults, quota_metric(i), QUOTA_NONE);
    const char *name;
    json_t *limit;
    json_object_foreach((json_t *)section, name, limit) {
        struct quota_metric metric;
        int64_t amount;
        if (!quota_find_metric(name, &metric, err) || !read_limit(metric, limit, &amount, err))
            return err_wrap(err, "quotas");
        put(defaults, metric, amount);
    }
    return true;
}

struct quota quota_limits(struct txn *t, const struct yard *yard, int64_t project)
{
    struct quota quota = yard->policy.quota;
    struct cursor c =
        sql_query(t, "SELECT name, amount FROM quotas WHERE project = ?", sql_int(project));
    struct quota_metric metric;
    struct err unknown;
    while (cursor_next(&c))
        if (quota_find_metric(cursor_text(&c, 0), &metric, &unknown))
            put(&quota, metric, cursor_int(&c, 1));
    return quota;
}

struct amount quota_of(struct txn *t, const struct yard *yard, const struct project *project)
{
    const struct policy *policy = &yard->policy;
    struct quota quota = quota_limits(t, yard, project->number);
    struct amount limit = amount_unlimited();
    limit.of[DIM_JOBS] = quota.jobs;
    limit.of[DIM_REPLICAS] = quota.replicas;
    limit.of[DIM_MILLICPUS] = quota.millicpus;
    limit.of[DIM_MEMORY_BYTES] = quota.memory_bytes;
    for (size_t i = 0; i < policy->accelerator_kinds; i++)
        limit.of[DIM_ACCELERATORS + i] =
            quota.accelerators[accelerator_kind(policy->accelerators[i].name)];
    EACH_DIMENSION(d)
        limit.of[d] = MIN(limit.of[d], UNLIMITED);
    return limit;
}

bool quota_set(struct txn *t, int64_t project, struct quota_metric metric, const json_t *limit,
               struct err *err)
{
    int64_t amount;
    if (!limit)
        sql_run(t, "DELETE FROM quotas WHERE project = ? AND name = ?", sql_int(project),
                sql_text(metric.name));
    else if (read_limit(metric, limit, &amount, err))
        sql_run(t, "INSERT OR REPLACE INTO quotas (project, name, amount) VALUES (?, ?, ?)",
                sql_int(project), sql_text(metric.name), sql_int(amount));
    else
        return false;
    return true;
}

bool quota_is_set(struct txn *t, int64_t project, struct quota_metric metric)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM quotas WHERE project = ? AND name = ?",
                                sql_int(project), sql_text(metric.name));
    return cursor_next(&c);
}
