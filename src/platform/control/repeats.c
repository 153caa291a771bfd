#include "platform/control/repeats.h"

#include <fnmatch.h>

#include "base/timestamp.h"
#include "platform/control/job_plan.h"

#define LINES_SEARCHED 20
#define PREFIX_MAX_BYTES 40
#define CLOCK_PATTERN "[0-2][0-9]:[0-5][0-9]:[0-6][0-9]*"

/* A logger's line starts with the time, and in glog's form a thread's id, which never repeat. */
static const char *without_time(const char *line)
{
    for (size_t i = 0; i < PREFIX_MAX_BYTES && line[i]; i++)
        if (fnmatch(CLOCK_PATTERN, line + i, 0) == 0)
            return line + i + strspn(line + i, "0123456789:.,+Z ");
    return line;
}

/* Its last error in this attempt, or else its last line. It lasts until the next call. */
static const char *last_error(struct txn *t, const struct workload *w, const struct replica *r)
{
    struct cursor c = sql_query(
        t,
        "SELECT text FROM (SELECT id, time, severity, text FROM log_lines "
        "WHERE job_id = ? AND task = ? ORDER BY id DESC LIMIT ?) WHERE time >= ? AND text != '' "
        "ORDER BY severity >= ? DESC, id DESC",
        sql_text(w->log), sql_text(r->name), sql_int(LINES_SEARCHED),
        sql_int(r->status.start_time_us), sql_int(SEVERITY_ERROR));
    return cursor_next(&c) ? without_time(cursor_text(&c, 0)) : "";
}

int repeats_record(struct txn *t, const struct yard *yard, const struct workload *w,
                   const struct replica *culprit)
{
    uint64_t most = yard->policy.max_same_failures;
    if (!most || replica_was_interrupted(culprit))
        return 0;
    struct path signature =
        path_format("%s\n%s", replica_summarise(culprit).text, last_error(t, w, culprit));
    struct cursor c = sql_query(
        t, "SELECT count, time FROM repeated_failures WHERE workload = ? AND signature = ?",
        sql_int(w->id), sql_text(signature.text));
    bool is_same = cursor_next(&c) && !job_has_saved_since(yard, t, w, cursor_int(&c, 1));
    int64_t count = is_same ? cursor_int(&c, 0) + 1 : 1;
    sql_run(t,
            "REPLACE INTO repeated_failures (workload, signature, count, time) VALUES (?, ?, ?, ?)",
            sql_int(w->id), sql_text(signature.text), sql_int(count), sql_int(timestamp_now()));
    return (uint64_t)count >= most ? (int)count : 0;
}
