#include "platform/control/tuning/record.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/timestamp.h"
#include "platform/control/tuning/advice.h"
#include "platform/db/resources.h"

bool tuning_load(struct txn *t, const char *name, struct tuning *u, struct err *err)
{
    *u = (struct tuning){.name = name};
    struct workload *by = &u->authority;
    struct cursor c =
        sql_query(t,
                  "SELECT project, submitter, identity, is_trusted, parent, due_time, "
                  "verdict, code FROM tuning_jobs WHERE name = ?",
                  sql_text(name));
    if (!cursor_next(&c) || !project_find_by_number(t, cursor_int(&c, 0), &by->project))
        return err_set(err, ERR_NOT_FOUND, "%s is not under way", name);
    snprintf(by->submitter, sizeof by->submitter, "%s", cursor_text(&c, 1));
    by->identity = cursor_int(&c, 2);
    by->is_trusted = cursor_int(&c, 3);
    snprintf(by->parent, sizeof by->parent, "%s", cursor_text(&c, 4));
    u->due_us = cursor_int(&c, 5);
    snprintf(u->verdict, sizeof u->verdict, "%s", cursor_text(&c, 6));
    u->code = (enum err_code)cursor_int(&c, 7);
    if (!(u->resource = resource_get(t, name, err)) || !study_init(&u->study, u->resource, err))
        return false;
    u->study.search.seed = advice_seed(u->resource);
    u->trials = json_incref(json_object_get(u->resource, "trials"));
    u->trials = u->trials ? u->trials : json_array();
    return true;
}

void tuning_fini(struct tuning *u)
{
    study_fini(&u->study);
    json_decref(u->trials);
    json_decref(u->resource);
}

void tuning_insert(struct txn *t, const json_t *resource, const struct study *study,
                   const struct workload *authority)
{
    json_t *metrics = json_array();
    for (size_t i = 0; i < study->search.metric_count; i++)
        json_array_append_new(metrics, json_string(study->metrics[i].id));
    sql_run(t,
            "INSERT INTO tuning_jobs (name, project, submitter, identity, is_trusted, parent, "
            "metrics, stops_early) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            sql_text(json_get_string(resource, "name")), sql_int(authority->project.number),
            sql_text(authority->submitter), sql_int(authority->identity),
            sql_int(authority->is_trusted), sql_text(authority->parent), sql_json(metrics),
            sql_int(study->stopping_rule != STOPS_NEVER));
    json_decref(metrics);
}

bool tuning_save(struct txn *t, struct tuning *u, struct err *err)
{
    if (json_object_get(u->resource, "endTime"))
        sql_run(t, "DELETE FROM tuning_jobs WHERE name = ?", sql_text(u->name));
    else
        sql_run(t, "UPDATE tuning_jobs SET due_time = ?, verdict = ?, code = ? WHERE name = ?",
                sql_int(u->due_us), sql_text(u->verdict), sql_int(u->code), sql_text(u->name));
    if (json_array_size(u->trials))
        json_object_set(u->resource, "trials", u->trials);
    return resource_update(t, u->resource, err);
}

void tuning_close(struct tuning *u, enum err_code code, const char *format, ...)
{
    if (*u->verdict && (u->code || !code))
        return;
    u->code = code;
    va_list args;
    va_start(args, format);
    vsnprintf(u->verdict, sizeof u->verdict, format, args);
    va_end(args);
}

void tuning_say(struct txn *t, const struct tuning *u, enum severity severity, const char *format,
                ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    logs_add(t, &(struct log_line){u->authority.project.number, path_name(u->name), SERVICE_TASK,
                                   timestamp_now(), severity,
                                   (struct slice){text, strcspn(text, "\n")}});
}
