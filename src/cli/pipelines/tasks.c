#include "cli/pipelines/tasks.h"

#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/text.h"
#include "cli/facts.h"

#define MAX_POLL_MS 500
#define OUTAGE_SECONDS 120

json_t *tasks_get(struct remote *r, const json_t *run, struct err *err)
{
    return remote_ask(r, "GET", NULL, err, "/trainyard/v1/%s/tasks", json_get_string(run, "name"));
}

const char *run_state(const json_t *run)
{
    struct slice state = slice_of(json_get_string(run, "state"));
    slice_take_prefix(&state, SLICE("PIPELINE_STATE_"));
    return state.data;
}

const char *task_state(const json_t *task)
{
    const char *state = json_get_string(task, "state");
    return strcmp(state, "SKIPPED") == 0 && task_last_attempt(task) ? "CACHED" : state;
}

bool task_is_step(const json_t *task)
{
    return strcmp(json_get_string(task, "kind"), "step") == 0;
}

const json_t *task_last_attempt(const json_t *task)
{
    const json_t *attempts = json_object_get(task, "attempts");
    return json_array_get(attempts, json_array_size(attempts) - 1);
}

struct follower {
    struct remote *remote;
    const json_t *run;
    struct tasks_view view;
    json_t
        *places;  /* for each job, the id of its last line so far, or true once its log is whole */
    json_t *told; /* the keys of the steps whose end has been told */
};

/* By its key, the key of what holds it, or its name. */
static bool is_chosen(const json_t *task, const char *only)
{
    struct slice key = slice_of(json_get_string(task, "key"));
    return !only || strcmp(json_get_string(task, "name"), only) == 0 ||
           (slice_take_prefix(&key, slice_of(only)) && (key.size == 0 || key.data[0] == '/'));
}

static bool check_choice(const json_t *tasks, const char *only, struct err *err)
{
    struct nearest nearest = {.word = slice_of(only)};
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (is_chosen(json_array_get(tasks, i), only))
            return true;
        nearest_offer(&nearest, slice_of(json_get_string(json_array_get(tasks, i), "key")));
    }
    err_format(err, ERR_NOT_FOUND, "the run has no task \"%s\"", text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    return false;
}

/* A job's log is whole by the time that its attempt has ended, and that was read first. */
static bool show_attempt(struct follower *f, const json_t *task, const json_t *attempt,
                         struct err *err)
{
    const char *job = path_name(json_get_string(attempt, "job"));
    if (!*job || json_is_true(json_object_get(f->places, job)))
        return true;
    struct log_view view = f->view.log;
    view.source = json_get_string(task, "key");
    snprintf(view.last_id, sizeof view.last_id, "%s", json_get_string(f->places, job));
    struct path subject = path_format("resource.labels.job_id=\"%s\"", job);
    struct log_query query = {f->remote, &view, resource_project(f->remote, f->run), subject.text};
    bool ok = log_query_show(&query, err), is_whole = ok && json_object_get(attempt, "endTime");
    json_object_set_new(f->places, job, is_whole ? json_true() : json_string(view.last_id));
    return ok;
}

static void tell_end(struct follower *f, const json_t *task)
{
    const char *key = json_get_string(task, "key");
    if (!json_object_get(task, "endTime") || json_object_get(f->told, key))
        return;
    json_object_set_new(f->told, key, json_true());
    struct brief ran = facts_running_time(task);
    log_info("%s: %s%s%s", key, task_state(task), *ran.text ? " in " : "", ran.text);
}

static bool show_task(struct follower *f, const json_t *task, struct err *err)
{
    const json_t *attempts = json_object_get(task, "attempts");
    if (!task_is_step(task) || !is_chosen(task, f->view.only))
        return true;
    for (size_t i = 0; i < json_array_size(attempts); i++)
        if (!show_attempt(f, task, json_array_get(attempts, i), err))
            return false;
    if (f->view.tells_states)
        tell_end(f, task);
    return true;
}

static bool show_news(struct follower *f, bool *is_over, struct err *err)
{
    json_t *report = tasks_get(f->remote, f->run, err), *tasks = json_object_get(report, "tasks");
    const char *state = run_state(report);
    *is_over = !f->view.log.follow || strcmp(state, "SUCCEEDED") == 0 ||
               strcmp(state, "FAILED") == 0 || strcmp(state, "CANCELLED") == 0;
    bool ok = report && (!*is_over || !f->view.only || check_choice(tasks, f->view.only, err));
    for (size_t i = 0; ok && i < json_array_size(tasks); i++)
        ok = show_task(f, json_array_get(tasks, i), err);
    json_decref(report);
    return ok;
}

static bool follow(struct follower *f, struct err *err)
{
    const struct log_view *log = &f->view.log;
    double last_answer = clock_seconds();
    for (int pause_ms = 10;; pause_ms = MIN(pause_ms + pause_ms / 4, MAX_POLL_MS)) {
        bool is_over, ok = show_news(f, &is_over, err);
        if (ok && (is_over || ferror(log->out)))
            return true;
        if (ok)
            last_answer = clock_seconds();
        else if (!log->follow || err->code != ERR_UNAVAILABLE ||
                 clock_seconds() > last_answer + OUTAGE_SECONDS)
            return false;
        poll(NULL, 0, pause_ms);
        if (log->until_signal && !stop_check(err))
            return false;
    }
}

static bool cancel(struct follower *f, struct err *err)
{
    log_info("Cancelling the run; press Ctrl-C again to leave without waiting");
    json_t *answer = remote_ask(f->remote, "POST", json_object(), err, "/v1/%s:cancel",
                                json_get_string(f->run, "name"));
    bool ok = answer || err->code == ERR_FAILED_PRECONDITION; /* it had just ended */
    json_decref(answer);
    f->view.log.until_signal = false;
    return ok;
}

bool tasks_print_logs(struct remote *r, const json_t *run, const struct tasks_view *view,
                      struct err *err)
{
    struct follower f = {r, run, *view, json_object(), json_object()};
    bool ok = follow(&f, err) || (stop_requested() && cancel(&f, err) && follow(&f, err));
    json_decref(f.places);
    json_decref(f.told);
    return ok;
}

bool tasks_attend(struct remote *r, const json_t *run, FILE *out, struct err *err)
{
    struct tasks_view view = {{out, .follow = true, .until_signal = true}, .tells_states = true};
    stop_catch_signals();
    return tasks_print_logs(r, run, &view, err);
}
