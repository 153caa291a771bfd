#include "platform/control/workload.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/cost/accounts.h"
#include "platform/control/fitting.h"
#include "platform/control/lineage/lineage.h"
#include "platform/control/metrics/job_metrics.h"
#include "platform/control/past_use.h"
#include "platform/control/queue.h"
#include "platform/control/words.h"
#include "platform/db/resources.h"

#define TAIL_LINES 10
#define TAIL_LINE_BYTES 400
#define LEAST_SCALED_BYTES ((int64_t)(64 * MIB))
#define CREDENTIAL_MARGIN_US (3600 * SECOND_US) /* past the timeout, for the grace period */

static const char *const phase_words[] = {
    [WORKLOAD_WAITING] = "waiting", [WORKLOAD_ACTIVE] = "active", [WORKLOAD_ENDED] = "ended"};

static const char *const restart_words[] = {[RESTART_NEVER] = "never",
                                            [RESTART_IF_INTERRUPTED] = "if interrupted",
                                            [RESTART_ON_FAILURE] = "on failure"};

/* The workload whose own code is submitting another. */
struct parent {
    int64_t id, depth;
    bool is_trusted;
};

static const struct parent no_parent = {.depth = -1};

static bool measure(const struct policy *policy, const struct roster *roster,
                    struct machine_size *total, struct err *err)
{
    *total = roster_total(roster);
    if (!policy_check_size(policy, *total, err))
        return false;
    for (size_t i = 0; i < roster->count; i++) {
        struct machine_size asked = replica_plan_size(&roster->replicas[i]);
        int64_t given = policy_scale(policy, asked, *total).memory_bytes;
        if (given < MIN(asked.memory_bytes, LEAST_SCALED_BYTES))
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "the job can never fit: this machine has %s, which would leave %s with "
                           "%lld MiB; ask for fewer replicas, or for machine types more alike",
                           machine_size_format(policy->machine).text, roster->replicas[i].name,
                           (long long)(given / (int64_t)MIB));
    }
    return true;
}

static bool measure_for_cluster(const struct yard *yard, const struct roster *roster,
                                struct machine_size *total, struct err *err)
{
    struct roster fitted = {NEW_ARRAY(struct replica_plan, roster->count), roster->count};
    memcpy(fitted.replicas, roster->replicas, roster->count * sizeof *roster->replicas);
    bool fits = fitting_of_replicas(yard, fitted.replicas, fitted.count, err);
    *total = roster_total(&fitted);
    free(fitted.replicas);
    return fits;
}

static struct parent find_parent(struct txn *t, const struct workload *w)
{
    struct cursor c =
        sql_query(t,
                  "SELECT iif(only_waits, parent, id), depth - only_waits, is_trusted "
                  "FROM workloads WHERE owner = ?",
                  sql_text(w->parent));
    if (!cursor_next(&c))
        return no_parent;
    return (struct parent){cursor_int(&c, 0), cursor_int(&c, 1), cursor_int(&c, 2)};
}

/* Outside a sandbox a job can read the server's keys, so a project's admin is not enough. */
static bool refuse_unsandboxed(struct err *err)
{
    return err_set(err, ERR_PERMISSION_DENIED,
                   "this server cannot put jobs in a sandbox, so only the site's admins may "
                   "run them; `trainyard doctor` says how to mend that");
}

bool workload_authorise(const struct yard *yard, struct txn *t, const struct submitter *by,
                        const char *service_account, struct workload *w, struct err *err)
{
    w->project = *by->project;
    snprintf(w->submitter, sizeof w->submitter, "%s", by->caller->name);
    snprintf(w->parent, sizeof w->parent, "%s", by->caller->job);
    w->is_trusted =
        by->caller->is_site_admin || (!yard->policy.is_sandboxed && find_parent(t, w).is_trusted);
    if (!w->is_trusted && !yard->policy.is_sandboxed)
        return refuse_unsandboxed(err);
    return access_job_identity(by->access, t, by->caller, by->project->number, service_account,
                               &w->identity, err);
}

bool workload_check_fit(const struct yard *yard, struct txn *t, const struct roster *roster,
                        struct workload *w, struct err *err)
{
    struct accelerators gpus = roster_accelerators(roster);
    snprintf(w->accelerator, sizeof w->accelerator, "%s", gpus.name ? gpus.name : "");
    w->accelerator_count = gpus.count;
    if (yard->policy.is_cluster ? !measure_for_cluster(yard, roster, &w->asked, err)
                                : !measure(&yard->policy, roster, &w->asked, err))
        return false;
    /* A replica has nobody to refuse. It waits, and its deployment says why. */
    return w->kind->is_service || queue_check_job(t, yard, w, err);
}

bool workload_enqueue(const struct yard *yard, struct txn *t, const struct roster *roster,
                      struct workload *w, struct err *err)
{
    if (!workload_check_fit(yard, t, roster, w, err))
        return false;
    struct parent parent = find_parent(t, w);
    snprintf(w->job_id, sizeof w->job_id, "%s", path_name(w->owner));
    w->phase_time_us = timestamp_now();
    sql_run(t,
            "INSERT INTO workloads (owner, kind, job_id, project, submitter, identity, is_trusted, "
            "parent, depth, millicpus, memory_bytes, timeout, restarts, is_service, is_anonymous, "
            "shared_log, accelerator, accelerator_count, pool, priority, is_spot, phase_time) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?)",
            sql_text(w->owner), sql_text(w->kind->name), sql_text(w->job_id),
            sql_int(w->project.number), sql_text(w->submitter), sql_int(w->identity),
            sql_int(w->is_trusted), sql_int(parent.id), sql_int(parent.depth + 1),
            sql_int(w->asked.millicpus), sql_int(w->asked.memory_bytes), sql_int(w->timeout_us),
            sql_text(restart_words[w->restarts]), sql_int(w->kind->is_service),
            sql_int(w->is_anonymous), sql_text(w->log), sql_text(w->accelerator),
            sql_int(w->accelerator_count), sql_text(w->pool), sql_int(w->priority),
            sql_int(w->is_spot), sql_int(w->phase_time_us));
    w->id = sql_last_id(t);
    account_of_workload(t, w);
    if (!*w->log)
        snprintf(w->log, sizeof w->log, "%s", w->job_id);
    return true;
}

bool workload_submit(const struct yard *yard, struct txn *t, const struct submitter *by,
                     const char *service_account, const struct roster *roster, struct workload *w,
                     struct err *err)
{
    return workload_authorise(yard, t, by, service_account, w, err) &&
           workload_enqueue(yard, t, roster, w, err);
}

bool workload_issue_token(const struct yard *yard, struct txn *t, const struct workload *w,
                          struct token *token, struct err *err)
{
    if (w->is_anonymous && yard->policy.is_sandboxed)
        return true; /* it acts as nobody, so it may outlast its submitter */
    bool is_site_admin;
    if (!access_recheck_job(yard->site.access, t, w->identity, w->project.number,
                            w->kind->permission, &is_site_admin, err))
        return false;
    if (!yard->policy.is_sandboxed && !(w->is_trusted && is_site_admin))
        return refuse_unsandboxed(err);
    int64_t expire_time_us = w->deadline_us ? w->deadline_us + CREDENTIAL_MARGIN_US : 0;
    return w->is_anonymous || access_issue_for_job(t, w->identity, w->project.number, w->owner,
                                                   expire_time_us, token, err);
}

bool workload_find(struct txn *t, const struct workload_kind *const *kinds, int64_t id,
                   struct workload *w)
{
    struct cursor c = sql_query(
        t,
        "SELECT kind, owner, job_id, submitter, project, identity, is_trusted, millicpus, "
        "memory_bytes, timeout, restarts, phase, is_cancelled, deadline, restart_time, "
        "attempt_count, is_anonymous, ifnull(shared_log, job_id), is_muted, accelerator, "
        "accelerator_count, pool, priority, is_spot, phase_time, time_used, eviction_count, "
        "eviction "
        "FROM workloads WHERE id = ?",
        sql_int(id));
    if (!cursor_next(&c))
        return false;
    while (*kinds && strcmp((*kinds)->name, cursor_text(&c, 0)) != 0)
        kinds++;
    *w = (struct workload){
        .id = id,
        .kind = *kinds,
        .identity = cursor_int(&c, 5),
        .is_trusted = cursor_int(&c, 6),
        .asked = {cursor_int(&c, 7), cursor_int(&c, 8)},
        .timeout_us = cursor_int(&c, 9),
        .restarts = (enum restart_rule)WORD_INDEX(restart_words, cursor_text(&c, 10)),
        .phase = workload_phase_named(cursor_text(&c, 11)),
        .is_cancelled = cursor_int(&c, 12),
        .deadline_us = cursor_int(&c, 13),
        .restart_time_us = cursor_int(&c, 14),
        .attempt_count = (int)cursor_int(&c, 15),
        .is_anonymous = cursor_int(&c, 16),
        .is_muted = cursor_int(&c, 18),
        .accelerator_count = cursor_int(&c, 20),
        .priority = (int)cursor_int(&c, 22),
        .is_spot = cursor_int(&c, 23),
        .phase_time_us = cursor_int(&c, 24),
        .time_used_us = cursor_int(&c, 25),
        .eviction_count = (int)cursor_int(&c, 26),
    };
    snprintf(w->accelerator, sizeof w->accelerator, "%s", cursor_text(&c, 19));
    snprintf(w->pool, sizeof w->pool, "%s", cursor_text(&c, 21));
    snprintf(w->eviction, sizeof w->eviction, "%s", cursor_text(&c, 27));
    snprintf(w->log, sizeof w->log, "%s", cursor_text(&c, 17));
    snprintf(w->owner, sizeof w->owner, "%s", cursor_text(&c, 1));
    snprintf(w->job_id, sizeof w->job_id, "%s", cursor_text(&c, 2));
    snprintf(w->submitter, sizeof w->submitter, "%s", cursor_text(&c, 3));
    return w->kind && project_find_by_number(t, cursor_int(&c, 4), &w->project);
}

int64_t workload_id_of_job(struct txn *t, const char *job_id)
{
    struct cursor c = sql_query(t, "SELECT id FROM workloads WHERE job_id = ?", sql_text(job_id));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

void workload_save(struct txn *t, const struct workload *w)
{
    sql_run(t,
            "UPDATE workloads SET phase = ?, is_cancelled = ?, deadline = ?, restart_time = ?, "
            "attempt_count = ?, phase_time = ?, time_used = ?, eviction_count = ? WHERE id = ?",
            sql_text(phase_words[w->phase]), sql_int(w->is_cancelled), sql_int(w->deadline_us),
            sql_int(w->restart_time_us), sql_int(w->attempt_count), sql_int(w->phase_time_us),
            sql_int(w->time_used_us), sql_int(w->eviction_count), sql_int(w->id));
}

enum workload_phase workload_phase_named(const char *word)
{
    return (enum workload_phase)WORD_INDEX(phase_words, word);
}

void workload_only_waits(struct txn *t, int64_t id)
{
    sql_run(t, "UPDATE workloads SET only_waits = 1 WHERE id = ?", sql_int(id));
}

void workload_mute(struct txn *t, int64_t id)
{
    sql_run(t, "UPDATE workloads SET is_muted = 1 WHERE id = ?", sql_int(id));
}

void workload_add_tail(struct txn *t, const struct workload *w, const char *replica,
                       struct buf *out)
{
    struct buf tail = BUF_WITH_LIMIT(TAIL_LINES * (LOG_LINE_MAX_BYTES + 2));
    logs_tail(t, w->log, replica, TAIL_LINES, &tail);
    for (struct slice rest = buf_slice(&tail); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n');
        size_t kept = text_utf8_prefix((struct slice){line.data, MIN(line.size, TAIL_LINE_BYTES)});
        buf_printf(out, "\n%.*s%s", (int)kept, line.data, kept < line.size ? "..." : "");
    }
    buf_fini(&tail);
}

struct workload_title workload_title(const struct workload *w)
{
    struct workload_title title = {"job"};
    if (w->kind->is_service)
        snprintf(title.text, sizeof title.text, "replica %s", w->job_id);
    return title;
}

void workload_say(struct txn *t, const struct workload *w, enum severity severity,
                  const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    logs_add(t, &(struct log_line){w->project.number, w->log, SERVICE_TASK, timestamp_now(),
                                   severity, slice_of(text)});
}

static bool show(struct txn *t, const struct workload *w, const struct progress *progress,
                 struct err *err)
{
    if (!w->kind->show)
        return true;
    json_t *owner = resource_get(t, w->owner, err);
    if (!owner)
        return false;
    w->kind->show(owner, progress);
    lineage_job_follow(t, owner);
    bool ok = resource_update(t, owner, err);
    json_decref(owner);
    return ok;
}

bool workload_show(struct txn *t, const struct workload *w, enum stage stage, struct err *err)
{
    return show(t, w, &(struct progress){stage}, err);
}

bool workload_show_running(struct txn *t, const struct workload *w, int64_t start_time_us,
                           struct err *err)
{
    enum stage stage = w->is_cancelled ? STAGE_CANCELLING : STAGE_RUNNING;
    return show(t, w, &(struct progress){stage, .start_time_us = start_time_us}, err);
}

bool workload_end(struct txn *t, struct workload *w, enum err_code code, const char *message,
                  struct err *err)
{
    workload_say(t, w, code && code != ERR_CANCELLED ? SEVERITY_ERROR : SEVERITY_INFO, "%.*s",
                 (int)strcspn(message, "\n"), message);
    past_use_end(t, w);
    job_metrics_end(t, w);
    w->phase = WORKLOAD_ENDED;
    workload_save(t, w);
    if (w->kind->release)
        w->kind->release(t, w);
    return show(t, w, &(struct progress){STAGE_ENDED, code, message}, err);
}

bool workload_end_cancelled(struct txn *t, struct workload *w, struct err *err)
{
    char message[128];
    snprintf(message, sizeof message, "The %s was %s.", workload_title(w).text,
             w->kind->is_service ? "stopped" : "cancelled");
    return workload_end(t, w, ERR_CANCELLED, message, err);
}

bool workload_cancel(struct txn *t, struct workload *w, struct err *err)
{
    if (w->is_cancelled || w->phase == WORKLOAD_ENDED)
        return true;
    w->is_cancelled = true;
    if (w->phase == WORKLOAD_WAITING)
        return workload_end_cancelled(t, w, err);
    workload_save(t, w);
    return workload_show(t, w, STAGE_CANCELLING, err);
}

void workload_evict(struct txn *t, struct workload *w, const char *reason)
{
    if (w->phase != WORKLOAD_ACTIVE || w->is_cancelled || *w->eviction)
        return;
    struct slice text = {reason, strnlen(reason, sizeof w->eviction - 1)};
    snprintf(w->eviction, sizeof w->eviction, "%.*s", (int)text_utf8_prefix(text), reason);
    sql_run(t, "UPDATE workloads SET eviction = ? WHERE id = ?", sql_text(w->eviction),
            sql_int(w->id));
}

/* It keeps its id, and so its place among its project's. Its timeout stands still meanwhile. */
bool workload_requeue(struct txn *t, struct workload *w, struct err *err)
{
    int64_t now = timestamp_now();
    past_use_end(t, w);
    w->time_used_us += MAX(now - w->phase_time_us, 0);
    w->phase = WORKLOAD_WAITING;
    w->phase_time_us = now;
    w->deadline_us = w->restart_time_us = 0;
    *w->eviction = '\0';
    workload_save(t, w);
    sql_run(t, "UPDATE workloads SET eviction = '', was_announced = 0 WHERE id = ?",
            sql_int(w->id));
    return workload_show(t, w, STAGE_QUEUED, err);
}
