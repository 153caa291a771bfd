#include "cli/job_client.h"

#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/text.h"

#define PAGE_SIZE 1000
#define MAX_POLL_MS 500
#define OUTAGE_SECONDS 120 /* jobs outlive a restart of the server, so a follower does too */

const char *job_id(const json_t *job)
{
    return path_name(json_get_string(job, "name"));
}

const char *job_state(const json_t *job)
{
    struct slice state = slice_of(json_get_string(job, "state"));
    slice_take_prefix(&state, SLICE("JOB_STATE_"));
    return state.data;
}

bool job_has_ended(const json_t *job)
{
    return json_object_get(job, "endTime") != NULL;
}

/* The job's own project, which may not be the remote's. */
static const char *project_of(struct remote *r, const json_t *job)
{
    struct slice name = slice_of(json_get_string(job, "name"));
    slice_take_until(&name, '/');
    return arena_copy(&r->arena, slice_take_until(&name, '/')).data;
}

json_t *job_client_get(struct remote *r, const char *id_or_name, struct err *err)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-/";
    bool is_name = slice_starts_with(slice_of(id_or_name), SLICE("projects/")) &&
                   strstr(id_or_name, "/customJobs/");
    if (id_or_name[strspn(id_or_name, is_name ? plain : "0123456789")] != '\0') {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" is not a job's id or full name; `trainyard jobs list` shows the ids",
                   text_shown(slice_of(id_or_name)).text);
        return NULL;
    }
    return is_name ? remote_ask(r, "GET", NULL, err, "/v1/%s", id_or_name)
                   : remote_ask(r, "GET", NULL, err, "/v1/projects/%s/locations/-/customJobs/%s",
                                remote_escape(r, r->project), id_or_name);
}

json_t *job_client_list(struct remote *r, const char *region, const char *filter, size_t most,
                        struct err *err)
{
    json_t *jobs = json_array();
    const char *token = "";
    do {
        json_t *page = remote_ask(
            r, "GET", NULL, err,
            "/v1/projects/%s/locations/%s/customJobs?pageSize=%zu&filter=%s&pageToken=%s",
            remote_escape(r, r->project), remote_escape(r, region),
            MIN(most - json_array_size(jobs), PAGE_SIZE), remote_escape(r, filter), token);
        if (!page) {
            json_decref(jobs);
            return NULL;
        }
        json_array_extend(jobs, json_object_get(page, "customJobs"));
        token = remote_escape(r, json_get_string(page, "nextPageToken"));
        json_decref(page);
    } while (*token && json_array_size(jobs) < most);
    return jobs;
}

json_t *job_client_details(struct remote *r, const json_t *job, struct err *err)
{
    return remote_ask(r, "GET", NULL, err, "/trainyard/v1/projects/%s/jobs/%s", project_of(r, job),
                      job_id(job));
}

/* One query of a job's log, and how to show what it finds. */
struct log_query {
    struct remote *remote;
    struct log_view *view;
    const char *project, *job_id;
    bool has_replicas;
};

static bool has_several_replicas(const json_t *job)
{
    return json_array_size(json_object_get(json_object_get(job, "jobSpec"), "workerPoolSpecs")) > 1;
}

static void show_entry(const struct log_query *q, json_t *entry)
{
    struct log_view *view = q->view;
    const char *id = json_get_string(entry, "insertId");
    if (strcmp(id, view->last_id) > 0)
        snprintf(view->last_id, sizeof view->last_id, "%s", id);
    if (view->collected) {
        json_array_append(view->collected, entry);
        return;
    }
    const json_t *labels = json_object_get(json_object_get(entry, "resource"), "labels");
    const char *task = json_get_string(labels, "task_name");
    struct buf line = BUF_WITH_LIMIT(16 * MIB);
    if (view->timestamps)
        buf_printf(&line, "%s %-7s ", json_get_string(entry, "timestamp"),
                   json_get_string(entry, "severity"));
    if (q->has_replicas || strcmp(task, "service") == 0)
        buf_printf(&line, "[%s] ", task);
    struct slice text = json_slice(json_object_get(entry, "textPayload"));
    do {
        text_add_printable(&line, slice_take_until(&text, '\t'));
        buf_add_char(&line, text.size ? '\t' : '\n');
    } while (text.size);
    fwrite(line.data, 1, line.size, view->out);
    buf_fini(&line);
}

static json_t *new_log_request(const struct log_query *q, bool newest_first)
{
    struct buf filter = BUF_WITH_LIMIT(MIB);
    buf_printf(&filter, "resource.labels.job_id=\"%s\"", q->job_id);
    if (*q->view->last_id)
        buf_printf(&filter, " AND insertId>\"%s\"", q->view->last_id);
    if (q->view->filter)
        buf_printf(&filter, " AND (%s)", q->view->filter);
    json_t *request =
        json_pack("{s[s+] so ss si}", "resourceNames", "projects/", q->project, "filter",
                  json_of_slice(buf_slice(&filter)), "orderBy",
                  newest_first ? "timestamp desc" : "timestamp asc", "pageSize", PAGE_SIZE);
    buf_fini(&filter);
    return request;
}

/* Shows what has been logged since the last time. A tail is fetched backwards, so it is held. */
static bool show_new_entries(const struct log_query *q, struct err *err)
{
    size_t tail = *q->view->last_id ? 0 : q->view->tail;
    json_t *request = new_log_request(q, tail > 0), *held = json_array(), *page;
    bool more = true;
    while (more &&
           (page = remote_ask(q->remote, "POST", json_incref(request), err, "/v2/entries:list"))) {
        json_t *entries = json_object_get(page, "entries");
        for (size_t i = 0; !tail && i < json_array_size(entries); i++)
            show_entry(q, json_array_get(entries, i));
        if (tail)
            json_array_extend(held, entries);
        more = json_object_set(request, "pageToken", json_object_get(page, "nextPageToken")) == 0 &&
               (!tail || json_array_size(held) < tail);
        json_decref(page);
    }
    for (size_t i = MIN(json_array_size(held), tail); !more && i-- > 0;)
        show_entry(q, json_array_get(held, i));
    fflush(q->view->out);
    json_decref(held);
    json_decref(request);
    return !more;
}

/* A job's log is whole by the time that it ends, so its state is read first. */
static bool follow(const struct log_query *q, const char *name, struct err *err)
{
    double last_answer = clock_seconds();
    for (int pause_ms = 10;; pause_ms = MIN(pause_ms + pause_ms / 4, MAX_POLL_MS)) {
        json_t *job = job_client_get(q->remote, name, err);
        bool has_ended = job_has_ended(job), ok = job && show_new_entries(q, err);
        json_decref(job);
        if (ok && (has_ended || ferror(q->view->out)))
            return true;
        if (ok)
            last_answer = clock_seconds();
        else if (err->code != ERR_UNAVAILABLE || clock_seconds() > last_answer + OUTAGE_SECONDS)
            return false;
        poll(NULL, 0, pause_ms);
        if (q->view->until_signal && !stop_check(err))
            return false;
    }
}

bool job_client_print_log(struct remote *r, const json_t *job, struct log_view *view,
                          struct err *err)
{
    struct log_query query = {r, view, project_of(r, job), job_id(job), has_several_replicas(job)};
    return view->follow ? follow(&query, json_get_string(job, "name"), err)
                        : show_new_entries(&query, err);
}

json_t *job_client_attend(struct remote *r, const json_t *job, FILE *out, struct err *err)
{
    const char *name = json_get_string(job, "name");
    struct log_view view = {.out = out, .follow = true, .until_signal = true};
    stop_catch_signals();
    bool ok = job_client_print_log(r, job, &view, err);
    if (!ok && stop_requested()) {
        log_info("Cancelling the job; press Ctrl-C again to leave without waiting");
        json_t *cancelled = remote_ask(r, "POST", json_object(), err, "/v1/%s:cancel", name);
        view.until_signal = false;
        ok = (cancelled || err->code == ERR_FAILED_PRECONDITION) && /* it had just ended */
             job_client_print_log(r, job, &view, err);
        json_decref(cancelled);
    }
    return ok ? job_client_get(r, name, err) : NULL;
}
