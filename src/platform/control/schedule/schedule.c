/* What the API asks of a schedule. */
#include "platform/control/schedule/schedule.h"

#include "base/timestamp.h"
#include "platform/control/schedule/terms.h"

json_t *schedule_template(const json_t *schedule)
{
    return json_object_get(json_object_get(schedule, SCHEDULE_REQUEST), "pipelineJob");
}

void schedule_authorise(struct txn *t, const json_t *schedule, const struct workload *authority)
{
    sql_run(t,
            "INSERT INTO schedules (name, project, submitter, identity, is_trusted) "
            "VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT DO UPDATE SET submitter = ?3, identity = ?4, is_trusted = ?5",
            sql_text(json_get_string(schedule, "name")), sql_int(authority->project.number),
            sql_text(authority->submitter), sql_int(authority->identity),
            sql_int(authority->is_trusted));
}

/* Unless `after` is 0, the next tick becomes the first after that which is not before the start. */
static bool settle(struct txn *t, json_t *schedule, int64_t after, struct err *err)
{
    if (!json_object_get(schedule, "startTime"))
        json_object_set(schedule, "startTime", json_object_get(schedule, "createTime"));
    int64_t start = terms_time(schedule, "startTime", 0);
    struct timetable table;
    bool ok = terms_read(schedule, &table, err) &&
              (start <= table.end ||
               err_set(err, ERR_INVALID_ARGUMENT, "endTime is before the schedule's start, at %s",
                       json_get_string(schedule, "startTime")));
    if (ok && after)
        table.next = cron_next(&table.cron, MAX(after, start - 1));
    if (ok)
        terms_write(t, schedule, &table);
    cron_fini(&table.cron);
    return ok;
}

bool schedule_begin(struct txn *t, json_t *schedule, struct err *err)
{
    json_object_set_new(schedule, "state", json_string("ACTIVE"));
    return settle(t, schedule, terms_now(), err);
}

static bool differ(const json_t *a, const json_t *b, const char *field)
{
    return strcmp(json_get_string(a, field), json_get_string(b, field)) != 0;
}

/* Ticks that wait keep their places, unless the ticks themselves change. */
bool schedule_revise(struct txn *t, const json_t *stored, json_t *schedule, struct err *err)
{
    if (terms_has_state(schedule, "COMPLETED"))
        json_object_set_new(schedule, "state", json_string("ACTIVE"));
    bool has_new_ticks = differ(stored, schedule, "cron") ||
                         differ(stored, schedule, "startTime") ||
                         !json_object_get(stored, "nextRunTime");
    int64_t after = terms_has_state(schedule, "PAUSED") ? terms_time(schedule, "lastPauseTime", 0)
                                                        : terms_now();
    return settle(t, schedule, has_new_ticks ? after : 0, err);
}

static bool change_state(json_t *schedule, const char *from, const char *to, const char *time_field,
                         struct err *err)
{
    if (!terms_has_state(schedule, from))
        return err_set(err, ERR_FAILED_PRECONDITION, "the schedule is %s, not %s",
                       json_get_string(schedule, "state"), from);
    json_object_set_new(schedule, "state", json_string(to));
    json_object_set_new(schedule, time_field, json_string(timestamp_format(timestamp_now()).text));
    return true;
}

/* nextRunTime stays, as the first tick that a catch-up would owe. */
bool schedule_pause(struct txn *t, json_t *schedule, struct err *err)
{
    return change_state(schedule, "ACTIVE", "PAUSED", "lastPauseTime", err) &&
           settle(t, schedule, 0, err);
}

bool schedule_resume(struct txn *t, json_t *schedule, bool catches_up, struct err *err)
{
    if (!change_state(schedule, "PAUSED", "ACTIVE", "lastResumeTime", err))
        return false;
    if (catches_up)
        json_object_set_new(schedule, "catchUp", json_true());
    else
        json_object_del(schedule, "catchUp");
    int64_t now = terms_now();
    bool has_missed = terms_time(schedule, "nextRunTime", CRON_NEVER) <= now;
    return settle(t, schedule, has_missed && !catches_up ? now : 0, err);
}
