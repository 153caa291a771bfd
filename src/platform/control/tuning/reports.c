#include "platform/control/tuning/reports.h"

#include <stdio.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/tuning/report_line.h"
#include "platform/control/tuning/trial.h"
#include "runner/metric_file.h"

/* Each metric keeps its last report, so a trial's result is the same afterwards. */
static void thin_out(struct txn *t, const char *job_id)
{
    int64_t dropped = sql_run(
        t,
        "DELETE FROM trial_reports WHERE id IN (SELECT id FROM (SELECT id, "
        "row_number() OVER (PARTITION BY metric ORDER BY id DESC) AS place, "
        "row_number() OVER (PARTITION BY metric ORDER BY CAST(value AS REAL)) AS from_least, "
        "row_number() OVER (PARTITION BY metric ORDER BY CAST(value AS REAL) DESC) AS from_most "
        "FROM trial_reports WHERE job_id = ?) "
        "WHERE place % 2 = 0 AND from_least > 1 AND from_most > 1)",
        sql_text(job_id));
    sql_run(t, "UPDATE trial_jobs SET report_count = report_count - ? WHERE job_id = ?",
            sql_int(dropped), sql_text(job_id));
}

/* The same report comes twice if two processes take turns to write the file. */
static void store(struct txn *t, const char *job_id, const struct report_line *line, size_t index)
{
    const char *metric = line->metrics[index].name;
    struct cursor known = sql_query(t,
                                    "SELECT 1 FROM trial_jobs JOIN tuning_jobs ON name = tuning, "
                                    "json_each(metrics) WHERE job_id = ? AND value = ?",
                                    sql_text(job_id), sql_text(metric));
    if (!cursor_next(&known)) {
        sql_run(t, "UPDATE trial_jobs SET stray_metric = ? WHERE job_id = ? AND stray_metric = ''",
                sql_text(text_shown(slice_of(metric)).text), sql_text(job_id));
        return;
    }
    char value[32];
    snprintf(value, sizeof value, "%.17g", line->metrics[index].value);
    int64_t added = sql_run(t, "INSERT OR IGNORE INTO trial_reports VALUES (NULL, ?, ?, ?, ?, ?)",
                            sql_text(job_id), sql_text(metric), sql_int(line->time_us),
                            sql_int(line->step), sql_text(value));
    sql_run(t, "UPDATE trial_jobs SET report_count = report_count + ? WHERE job_id = ?",
            sql_int(added), sql_text(job_id));
}

bool reports_hear(struct txn *t, const struct workload *w, const char *replica, struct slice text)
{
    if (!slice_take_prefix(&text, SLICE(METRIC_LINE_MARK)))
        return false;
    struct cursor c = sql_query(t, "SELECT trial, report_count FROM trial_jobs WHERE job_id = ?",
                                sql_text(w->job_id));
    if (!cursor_next(&c))
        return false; /* as when a trial's job is replayed by itself */
    int64_t trial = cursor_int(&c, 0), count = cursor_int(&c, 1), now_us = timestamp_now();
    if (count >= REPORTS_MAX_COUNT)
        thin_out(t, w->job_id);
    struct report_line line;
    struct err why;
    if (!report_line_parse(text, &line, &why))
        workload_say(t, w, SEVERITY_WARNING, "A line of the metric file is ignored, as %s: %s",
                     why.message, text_shown(text).text);
    line.time_us = line.time_us ? line.time_us : now_us;
    for (size_t i = 0; i < line.count && (line.trial == trial || line.trial == 0); i++)
        store(t, w->job_id, &line, i);
    report_line_fini(&line);
    sql_run(t,
            "UPDATE tuning_jobs SET report_time = ? WHERE stops_early AND report_time IS NULL "
            "AND name = (SELECT tuning FROM trial_jobs WHERE job_id = ?)",
            sql_int(now_us), sql_text(w->job_id));
    return true;
}

json_t *reports_measurements(struct txn *t, const char *job_id, int64_t start_us)
{
    json_t *measurements = json_array(), *last = NULL;
    struct cursor c = sql_query(
        t, "SELECT metric, time, step, value FROM trial_reports WHERE job_id = ? ORDER BY id",
        sql_text(job_id));
    while (cursor_next(&c)) {
        int64_t step = cursor_int(&c, 2);
        double earlier;
        if (!last || measurement_step(last) != step ||
            measurement_get(last, cursor_text(&c, 0), &earlier)) {
            last =
                measurement_new(step, start_us ? (double)(cursor_int(&c, 1) - start_us) / 1e6 : 0);
            json_array_append_new(measurements, last);
        }
        measurement_set(last, cursor_text(&c, 0), strtod(cursor_text(&c, 3), NULL));
    }
    return measurements;
}

void reports_forget(struct txn *t, const char *job_id)
{
    sql_run(t, "DELETE FROM trial_reports WHERE job_id = ?", sql_text(job_id));
}
