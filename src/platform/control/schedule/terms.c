#include "platform/control/schedule/terms.h"

#include <stdlib.h>

#include "base/timestamp.h"

int64_t terms_now(void)
{
    return timestamp_now() / SECOND_US;
}

int64_t terms_time(const json_t *schedule, const char *field, int64_t if_absent)
{
    int64_t time_us;
    return timestamp_parse(json_slice(json_object_get(schedule, field)), &time_us)
               ? time_us / SECOND_US
               : if_absent;
}

json_t *terms_new_time(int64_t time)
{
    return json_string(timestamp_format(time * SECOND_US).text);
}

bool terms_has_state(const json_t *schedule, const char *state)
{
    return strcmp(json_get_string(schedule, "state"), state) == 0;
}

static bool read_count(const json_t *schedule, const char *field, int64_t *count, struct err *err)
{
    *count = strtoll(json_get_string(schedule, field), NULL, 10);
    return *count >= 0 || err_set(err, ERR_INVALID_ARGUMENT, "%s may not be negative", field);
}

bool terms_read(const json_t *schedule, struct timetable *table, struct err *err)
{
    *table = (struct timetable){
        .end = terms_time(schedule, "endTime", CRON_NEVER),
        .next = terms_time(schedule, "nextRunTime", CRON_NEVER),
    };
    if (json_is_true(json_object_get(schedule, "allowQueueing")))
        table->owed_until = CRON_NEVER;
    else if (json_is_true(json_object_get(schedule, "catchUp")))
        table->owed_until = terms_time(schedule, "lastResumeTime", 0);
    if (!cron_parse(json_slice(json_object_get(schedule, "cron")), &table->cron, err))
        return err_wrap(err, "cron");
    return read_count(schedule, "maxRunCount", &table->most_runs, err) &&
           read_count(schedule, "maxConcurrentRunCount", &table->most.starting, err) &&
           read_count(schedule, "maxConcurrentActiveRunCount", &table->most.active, err) &&
           read_count(schedule, "startedRunCount", &table->runs_begun, err);
}

void terms_write(struct txn *t, json_t *schedule, const struct timetable *table)
{
    if (timetable_decide(table, terms_now(), (struct run_counts){0}).move == MOVE_COMPLETE)
        json_object_set_new(schedule, "state", json_string("COMPLETED"));
    if (timetable_has_tick(table) && !terms_has_state(schedule, "COMPLETED"))
        json_object_set_new(schedule, "nextRunTime", terms_new_time(table->next));
    else
        json_object_del(schedule, "nextRunTime");
    if (table->runs_begun)
        json_object_set_new(schedule, "startedRunCount",
                            json_sprintf("%lld", (long long)table->runs_begun));
    sql_run(t, "UPDATE schedules SET due = iif(?, ?, NULL), held_by = NULL WHERE name = ?",
            sql_int(terms_has_state(schedule, "ACTIVE")), sql_int(MIN(table->next, table->end)),
            sql_text(json_get_string(schedule, "name")));
}
