/* tasks.h: the tasks of a pipeline run, and their logs. */
#pragma once
#include "cli/log_view.h"
#include "cli/resource_client.h"

/* A new object with the run's `state` and its `tasks`, parents first. */
MUST_USE json_t *tasks_get(struct remote *r, const json_t *run, struct err *err);

const char *run_state(const json_t *run);   /* such as RUNNING */
const char *task_state(const json_t *task); /* the same, or CACHED */
bool task_is_step(const json_t *task);
const json_t *task_last_attempt(const json_t *task); /* or NULL */

struct tasks_view {
    struct log_view log; /* how each job's lines are shown */
    const char *only;    /* a task, for its steps alone; may be NULL */
    bool tells_states;   /* say on standard error when a step has ended */
};

/* Prints the log of each step's job. With `log.follow` it goes on to the run's end, through a
 * restart of the server. */
MUST_USE bool tasks_print_logs(struct remote *r, const json_t *run, const struct tasks_view *view,
                               struct err *err);
/* Follows them to the run's end. A signal cancels the run. */
MUST_USE bool tasks_attend(struct remote *r, const json_t *run, FILE *out, struct err *err);
