/* A launch's calls to the server. */
#include <poll.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/log.h"
#include "base/stop.h"
#include "cli/component/launch.h"

#define FIRST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 1000

/* It grows slowly, so the end of anything is noticed within a tenth of the time that it took. */
static void pause_for(int *ms)
{
    struct pollfd stop = {stop_requested() ? -1 : stop_descriptor(), POLLIN};
    poll(&stop, 1, *ms);
    *ms = MIN(*ms + *ms / 10 + 1, LONGEST_PAUSE_MS);
}

/* Jobs outlive the server, so this waits out an outage of any length, unless it is told to stop. */
static bool may_try_again(struct launch *l, int *pause_ms, const struct err *err)
{
    if (err->code != ERR_UNAVAILABLE)
        return false;
    pause_for(pause_ms);
    l->is_interrupted = stop_requested();
    return !l->is_interrupted;
}

static bool connect_once(struct launch *l, struct err *err)
{
    for (int pause_ms = FIRST_PAUSE_MS; !l->remote.server;) {
        remote_close(&l->remote);
        if (!remote_open(&l->remote, &(struct remote_options){0}, err) &&
            !may_try_again(l, &pause_ms, err))
            return false;
    }
    return true;
}

/* The answer is new. */
static json_t *ask(struct launch *l, struct http_request request, const char *path, struct err *err)
{
    if (!connect_once(l, err))
        return NULL;
    struct buf url = BUF_WITH_LIMIT(SIZE_MAX / 2);
    buf_printf(&url, "%s/v1/", l->remote.url);
    url_encode(&url, slice_of(path), "/:@");
    request.url = buf_string(&url);
    struct http_answer answer;
    bool ok;
    int pause_ms = FIRST_PAUSE_MS;
    do
        ok = http_client_send(l->remote.client, &request, &answer, err);
    while (!ok && may_try_again(l, &pause_ms, err));
    json_t *json = ok ? http_answer_json(&answer, request.url, err) : NULL;
    buf_fini(&url);
    return json;
}

json_t *launch_get(struct launch *l, const char *path, struct err *err)
{
    return launch_keep(l, ask(l, (struct http_request){"GET"}, path, err));
}

json_t *launch_change(struct launch *l, const char *method, const char *path, const json_t *body,
                      struct err *err)
{
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    struct http_request request = {
        method,
        .headers = {"Idempotency-Key: launch", text ? "Content-Type: application/json" : NULL},
        .body = slice_of(text ? text : ""),
    };
    json_t *answer = ask(l, request, path, err);
    free(text);
    return launch_keep(l, answer);
}

/* The same signal comes when a job is evicted or restarted, and then its work must go on. */
static bool step_is_cancelled(struct launch *l)
{
    const char *id = getenv("CLOUD_ML_JOB_ID");
    if (!id)
        return true;
    struct err err;
    json_t *job = launch_get(
        l, launch_format(l, "projects/%s/locations/-/customJobs/%s", l->remote.project, id), &err);
    return strcmp(json_get_string(job, "state"), "JOB_STATE_CANCELLING") == 0;
}

static bool pass_on_stop(struct launch *l, const char *name, struct err *err)
{
    l->is_interrupted = !step_is_cancelled(l);
    if (l->is_interrupted)
        return err_set(err, ERR_ABORTED, "interrupted; %s goes on", name);
    log_info("Cancelling %s", name);
    return launch_change(l, "POST", launch_format(l, "%s:cancel", name), NULL, err) ||
           err->code == ERR_FAILED_PRECONDITION; /* it has just ended */
}

static bool has_ended(const json_t *work)
{
    return json_object_get(work, "endTime") || json_is_true(json_object_get(work, "done"));
}

static json_t *await_end(struct launch *l, json_t *work, struct err *err)
{
    const char *name = json_get_string(work, "name");
    bool is_cancelled = false;
    json_incref(work);
    for (int pause_ms = FIRST_PAUSE_MS; work && !has_ended(work);) {
        json_decref(work);
        pause_for(&pause_ms);
        if (stop_requested() && !is_cancelled) {
            if (!pass_on_stop(l, name, err))
                return NULL;
            is_cancelled = true;
            pause_ms = FIRST_PAUSE_MS;
        }
        work = ask(l, (struct http_request){"GET"}, name, err);
    }
    return launch_keep(l, work);
}

/* A failed job's last lines come first, so that the cause ends this log too. */
static bool check_success(const char *noun, const json_t *work, struct err *err)
{
    const json_t *error = json_object_get(work, "error");
    if (!error)
        return true;
    struct slice rest = json_slice(json_object_get(error, "message"));
    struct slice cause = slice_take_until(&rest, '\n');
    while (rest.size) {
        struct slice line = slice_take_until(&rest, '\n');
        log_info("%.*s", (int)line.size, line.data);
    }
    return err_set(err, ERR_FAILED_PRECONDITION, "the %s %s did not succeed: %.*s", noun,
                   path_name(json_get_string(work, "name")), (int)cause.size, cause.data);
}

static json_t *await(struct launch *l, const char *type, const char *noun, json_t *work,
                     struct err *err)
{
    if (!work)
        return NULL;
    const char *name = json_get_string(work, "name");
    json_t *resources = launch_keep(l, json_pack("{s[{ss ss}]}", "resources", "resourceType", type,
                                                 "resourceUri", launch_uri(l, name)));
    log_info("Waiting for %s", name);
    work =
        launch_write_parameter(l, "gcp_resources", resources, err) ? await_end(l, work, err) : NULL;
    return work && check_success(noun, work, err) ? work : NULL;
}

json_t *launch_await_job(struct launch *l, const char *type, json_t *job, struct err *err)
{
    return await(l, type, type, job, err);
}

json_t *launch_await_operation(struct launch *l, json_t *operation, struct err *err)
{
    return await(l, "VertexLro", "operation", operation, err);
}
