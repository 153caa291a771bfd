#include "platform/control/attempt.h"

#include <signal.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/image_pins.h"
#include "platform/control/words.h"
#include "platform/executor/late.h"
#include "platform/executor/ports.h"

#define PORT_TRIES 64

static const char *const stop_words[] = {[STOP_NONE] = "",
                                         [STOP_DECIDED] = "decided",
                                         [STOP_CANCEL] = "cancel",
                                         [STOP_TIMEOUT] = "timeout",
                                         [STOP_EVICTION] = "eviction"};

static const char *const phase_words[] = {[REPLICA_ABSENT] = "absent",
                                          [REPLICA_PREPARING] = "preparing",
                                          [REPLICA_RUNNING] = "running",
                                          [REPLICA_ENDED] = "ended"};

static const char *const end_words[] = {[END_EXITED] = "exited",
                                        [END_SIGNALLED] = "signalled",
                                        [END_OUT_OF_MEMORY] = "out of memory",
                                        [END_STOPPED] = "stopped",
                                        [END_NOT_STARTED] = "not started",
                                        [END_LOST] = "lost"};

/* Signals that a program gets from others, not from its own mistakes. */
static const int outside_signals[] = {SIGKILL, SIGTERM, SIGHUP, SIGINT, SIGQUIT};

struct gang_id attempt_gang(const char *job_id, int number)
{
    struct gang_id gang;
    snprintf(gang.text, sizeof gang.text, "%s-%d", job_id, number);
    return gang;
}

/* A gang that is still being prepared has not bound its ports, so the database is asked too. */
static int find_ports(struct txn *t, int count)
{
    for (int i = 0; i < PORT_TRIES; i++) {
        int first = ports_pick(count);
        struct cursor c = sql_query(t,
                                    "SELECT 1 FROM attempts INDEXED BY attempts_live "
                                    "WHERE end_time = 0 AND first_port < ? AND last_port >= ?",
                                    sql_int(first + count), sql_int(first));
        if (!cursor_next(&c) && ports_are_free(first, count))
            return first;
    }
    return 0;
}

bool attempt_create(struct txn *t, const struct workload *w, const struct roster *roster,
                    struct err *err)
{
    int count = (int)roster->count, first_port = find_ports(t, count + GANG_PORTS);
    if (!first_port)
        return err_set(err, ERR_UNAVAILABLE, "there are no %d free ports in a row",
                       count + GANG_PORTS);
    sql_run(t,
            "INSERT INTO attempts (workload, number, first_port, last_port, create_time) "
            "VALUES (?, ?, ?, ?, ?)",
            sql_int(w->id), sql_int(w->attempt_count), sql_int(first_port),
            sql_int(first_port + count + GANG_PORTS - 1), sql_int(timestamp_now()));
    for (int i = 0; i < count; i++)
        sql_run(t, "INSERT INTO replicas (workload, attempt, position, name) VALUES (?, ?, ?, ?)",
                sql_int(w->id), sql_int(w->attempt_count), sql_int(i),
                sql_text(roster->replicas[i].name));
    return true;
}

static void read_replica(struct cursor *c, struct replica *r)
{
    r->status = (struct replica_status){
        .phase = (enum replica_phase)WORD_INDEX(phase_words, cursor_text(c, 1)),
        .end = (enum replica_end)WORD_INDEX(end_words, cursor_text(c, 2)),
        .code = (int)cursor_int(c, 3),
        .start_time_us = cursor_int(c, 5),
        .end_time_us = cursor_int(c, 6),
    };
    snprintf(r->name, sizeof r->name, "%s", cursor_text(c, 0));
    snprintf(r->status.detail, sizeof r->status.detail, "%s", cursor_text(c, 4));
    r->log_offset = (uint64_t)cursor_int(c, 7);
    r->in_traceback = cursor_int(c, 8);
}

bool attempt_load(struct txn *t, const struct workload *w, int number, struct attempt *a)
{
    *a = (struct attempt){.workload = w->id, .number = number};
    struct cursor c =
        sql_query(t,
                  "SELECT first_port, last_port, stop_reason, start_time, stop_time, "
                  "end_time, has_lines FROM attempts WHERE workload = ? AND number = ?",
                  sql_int(w->id), sql_int(number));
    if (!cursor_next(&c))
        return false;
    a->gang = attempt_gang(w->job_id, number);
    a->first_port = (int)cursor_int(&c, 0);
    a->stop_reason = (enum stop_reason)WORD_INDEX(stop_words, cursor_text(&c, 2));
    a->start_time_us = cursor_int(&c, 3);
    a->stop_time_us = cursor_int(&c, 4);
    a->end_time_us = cursor_int(&c, 5);
    a->has_lines = cursor_int(&c, 6);

    size_t count = (size_t)CLAMP(cursor_int(&c, 1) - a->first_port, 1, GANG_MAX_REPLICAS);
    a->replicas = NEW_ARRAY(struct replica, count);
    c = sql_query(t,
                  "SELECT name, phase, ending, code, detail, start_time, end_time, log_offset, "
                  "in_traceback FROM replicas WHERE workload = ? AND attempt = ? ORDER BY position",
                  sql_int(w->id), sql_int(number));
    while (a->count < count && cursor_next(&c))
        read_replica(&c, &a->replicas[a->count++]);
    return a->count > 0;
}

void attempt_fini(struct attempt *a)
{
    free(a->replicas);
    *a = (struct attempt){0};
}

void attempt_save(struct txn *t, const struct attempt *a)
{
    sql_run(t,
            "UPDATE attempts SET stop_reason = ?, start_time = ?, stop_time = ?, end_time = ?, "
            "has_lines = ? WHERE workload = ? AND number = ?",
            sql_text(stop_words[a->stop_reason]), sql_int(a->start_time_us),
            sql_int(a->stop_time_us), sql_int(a->end_time_us), sql_int(a->has_lines),
            sql_int(a->workload), sql_int(a->number));
}

void attempt_save_replicas(struct txn *t, const struct attempt *a)
{
    for (size_t i = 0; i < a->count; i++) {
        const struct replica *r = &a->replicas[i];
        const struct replica_status *s = &r->status;
        if (r->has_changed)
            sql_run(t,
                    "UPDATE replicas SET phase = ?, ending = ?, code = ?, detail = ?, "
                    "start_time = ?, end_time = ?, log_offset = ?, in_traceback = ? "
                    "WHERE workload = ? AND attempt = ? AND position = ?",
                    sql_text(phase_words[s->phase]),
                    sql_text(s->phase == REPLICA_ENDED ? end_words[s->end] : ""), sql_int(s->code),
                    sql_text(s->detail), sql_int(s->start_time_us), sql_int(s->end_time_us),
                    sql_int((int64_t)r->log_offset), sql_int(r->in_traceback), sql_int(a->workload),
                    sql_int(a->number), sql_int((int64_t)i));
    }
}

void attempt_save_eviction(struct txn *t, const struct attempt *a, const char *reason)
{
    sql_run(t, "UPDATE attempts SET eviction = ? WHERE workload = ? AND number = ?",
            sql_text(reason), sql_int(a->workload), sql_int(a->number));
}

void attempt_save_packages(struct txn *t, const struct attempt *a, const json_t *packages)
{
    sql_run(t, "UPDATE attempts SET packages = ? WHERE workload = ? AND number = ?",
            sql_json(packages), sql_int(a->workload), sql_int(a->number));
}

size_t attempt_count_in(const struct attempt *a, enum replica_phase phase)
{
    size_t count = 0;
    for (size_t i = 0; i < a->count; i++)
        count += a->replicas[i].status.phase == phase;
    return count;
}

bool replica_succeeded(const struct replica *r)
{
    return r->status.phase == REPLICA_ENDED && r->status.end == END_EXITED && r->status.code == 0;
}

bool replica_was_interrupted(const struct replica *r)
{
    for (size_t i = 0; r->status.end == END_SIGNALLED && i < COUNT_OF(outside_signals); i++)
        if (r->status.code == outside_signals[i])
            return true;
    return r->status.end == END_LOST;
}

/* Nobody saw when a lost replica went. Its peers may have failed for want of it, so it goes first.
 */
static int64_t failure_time(const struct replica *r)
{
    return r->status.end == END_LOST ? 0 : r->status.end_time_us;
}

const struct replica *attempt_decider(const struct attempt *a)
{
    const struct replica *primary = a->replicas, *first = NULL;
    for (const struct replica *r = a->replicas; r < a->replicas + a->count; r++) {
        if (r->status.phase != REPLICA_ENDED || r->status.end == END_STOPPED ||
            replica_succeeded(r))
            continue;
        bool came_too_late =
            replica_succeeded(primary) && r->status.end != END_NOT_STARTED &&
            (r->status.end_time_us == 0 || r->status.end_time_us >= primary->status.end_time_us);
        if (!came_too_late && (!first || failure_time(r) < failure_time(first)))
            first = r;
    }
    if (first)
        return first;
    return replica_succeeded(primary) && !attempt_count_in(a, REPLICA_ABSENT) ? primary : NULL;
}

struct replica_summary replica_summarise(const struct replica *r)
{
    static const char *const under_way[] = {[REPLICA_ABSENT] = "has not started",
                                            [REPLICA_PREPARING] = "is being prepared",
                                            [REPLICA_RUNNING] = "is running"};
    static const char *const ends[] = {[END_OUT_OF_MEMORY] = "ran out of memory",
                                       [END_STOPPED] = "was stopped",
                                       [END_NOT_STARTED] = "could not be started",
                                       [END_LOST] = "was lost"};
    const struct replica_status *s = &r->status;
    struct replica_summary out;
    if (s->phase != REPLICA_ENDED)
        snprintf(out.text, sizeof out.text, "%s", under_way[s->phase]);
    else if (s->end == END_EXITED)
        snprintf(out.text, sizeof out.text, "exited with status %d", s->code);
    else if (s->end == END_SIGNALLED)
        snprintf(out.text, sizeof out.text, "was killed by signal %d (%s)", s->code,
                 strsignal(s->code));
    else
        snprintf(out.text, sizeof out.text, "%s%s%s", ends[s->end], *s->detail ? ": " : "",
                 s->detail);
    return out;
}

static void set_time(json_t *object, const char *key, int64_t time_us)
{
    if (time_us)
        json_object_set_new(object, key, json_string(timestamp_format(time_us).text));
}

static json_t *describe_replica(const struct replica *r)
{
    const struct replica_status *s = &r->status;
    bool has_ended = s->phase == REPLICA_ENDED;
    json_t *out = json_pack("{ss ss so}", "name", r->name, "state",
                            has_ended ? end_words[s->end] : phase_words[s->phase], "summary",
                            json_of_slice(slice_of(replica_summarise(r).text)));
    if (has_ended && (s->end == END_EXITED || s->end == END_SIGNALLED))
        json_object_set_new(out, s->end == END_EXITED ? "exitCode" : "signal",
                            json_integer(s->code));
    set_time(out, "startTime", s->start_time_us);
    set_time(out, "endTime", s->end_time_us);
    return out;
}

bool attempts_had_loss(struct txn *t, int64_t workload, int number)
{
    struct cursor c =
        sql_query(t, "SELECT 1 FROM replicas WHERE workload = ? AND attempt < ? AND ending = ?",
                  sql_int(workload), sql_int(number), sql_text(end_words[END_LOST]));
    return cursor_next(&c);
}

json_t *attempts_packages(struct txn *t, int64_t workload)
{
    struct cursor c = sql_query(t,
                                "SELECT packages FROM attempts WHERE workload = ? "
                                "AND packages NOT NULL ORDER BY number DESC",
                                sql_int(workload));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}

static void describe_eviction(struct txn *t, const struct attempt *a, json_t *entry)
{
    struct cursor c = sql_query(
        t, "SELECT eviction FROM attempts WHERE workload = ? AND number = ? AND eviction != ''",
        sql_int(a->workload), sql_int(a->number));
    if (cursor_next(&c))
        json_object_set_new(entry, "preemption", json_of_slice(cursor_bytes(&c, 0)));
}

json_t *attempts_describe(struct txn *t, const struct workload *w)
{
    json_t *attempts = json_array();
    for (int number = 1; number <= w->attempt_count; number++) {
        struct attempt a;
        if (attempt_load(t, w, number, &a)) {
            json_t *replicas = json_array(), *entry = json_pack("{so}", "replicas", replicas);
            for (size_t i = 0; i < a.count; i++)
                json_array_append_new(replicas, describe_replica(&a.replicas[i]));
            set_time(entry, "startTime", a.start_time_us);
            set_time(entry, "endTime", a.end_time_us);
            describe_eviction(t, &a, entry);
            json_array_append_new(attempts, entry);
        }
        attempt_fini(&a);
    }
    json_t *packages = attempts_packages(t, w->id);
    return json_pack("{so so so*}", "attempts", attempts, "packages",
                     packages ? packages : json_object(), "images", image_pins_of(t, w->log));
}
