#include "cli/pipelines/report.h"

#include "base/text.h"
#include "cli/facts.h"
#include "cli/pipelines/tasks.h"
#include "platform/control/kfp/step/value.h"
#include "platform/control/schedule/schedule.h"

#define VALUE_BYTES 200 /* of a parameter; --json has the rest */

void report_runs(const json_t *runs)
{
    struct grid grid = GRID("lllrl");
    grid_add_all(&grid, (const char *[]){"ID", "STATE", "CREATED", "RAN", "NAME"});
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        struct brief created = facts_local_time(run, "createTime"), ran = facts_running_time(run);
        grid_add_all(&grid, (const char *[]){resource_id(run), run_state(run), created.text,
                                             ran.text, json_get_string(run, "displayName")});
    }
    grid_print(&grid, stdout);
}

/* NAME=VALUE, on one line. */
static void add_value(struct buf *out, const char *name, const json_t *value)
{
    struct buf whole = BUF_WITH_LIMIT(16 * MIB);
    value_add_text(&whole, value);
    size_t kept =
        text_utf8_prefix((struct slice){buf_string(&whole), MIN(whole.size, VALUE_BYTES)});
    buf_printf(out, "%s=", name);
    text_add_printable(out, (struct slice){whole.data, kept});
    buf_printf(out, "%s\n", kept < whole.size ? "..." : "");
    buf_fini(&whole);
}

static void add_values(struct buf *out, json_t *values)
{
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value)
        add_value(out, name, value);
}

/* A resource is shown by its name, and metrics by their numbers. */
static void add_artifact(struct buf *out, const char *name, const json_t *artifact)
{
    json_t *metadata = json_object_get(artifact, "metadata"), *value;
    const char *resource = json_get_string(metadata, "resourceName"), *key;
    buf_printf(out, "%s: %s\n", name, *resource ? resource : json_get_string(artifact, "uri"));
    json_object_foreach(metadata, key, value) {
        if (json_is_number(value))
            add_value(out, path_format("%s.%s", name, key).text, value);
    }
}

/* The launchers' `gcp_resources` is worth a line only for the name inside it. */
static void add_outputs(struct buf *out, const json_t *task)
{
    const json_t *outputs = json_object_get(task, "outputs");
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(outputs, "parameters"), name, value) {
        const char *launched =
            strcmp(name, "gcp_resources") ? NULL : strstr(json_slice(value).data, "projects/");
        if (launched)
            buf_printf(out, "%s: %.*s\n", name, (int)strcspn(launched, "\""), launched);
        else
            add_value(out, name, value);
    }
    json_object_foreach(json_object_get(outputs, "artifacts"), name, value)
        for (size_t i = 0; i < json_array_size(value); i++)
            add_artifact(out, name, json_array_get(value, i));
}

static void add_line(struct buf *out, const char *prefix, const char *text)
{
    if (*text)
        buf_printf(out, "%s%.*s\n", prefix, (int)strcspn(text, "\n"), text);
}

static void add_details(struct buf *out, const json_t *task)
{
    const json_t *attempt = task_last_attempt(task), *cache = json_object_get(attempt, "cache");
    size_t attempts = json_array_size(json_object_get(task, "attempts"));
    add_line(out, "", json_get_string(task, "note"));
    add_line(out, "Cached from ", path_name(json_get_string(cache, "sourceRun")));
    add_line(out, "Not cached: ", json_get_string(cache, "reason"));
    if (attempts > 1)
        buf_printf(out, "Attempt %zu\n", attempts);
    if (task_is_step(task))
        add_line(out, "", json_get_string(json_object_get(task, "error"), "message"));
    add_outputs(out, task);
}

static void print_lines(struct slice text, const char *indent)
{
    struct buf line = BUF_WITH_LIMIT(16 * MIB);
    while (text.size) {
        buf_clear(&line);
        text_add_printable(&line, slice_take_until(&text, '\n'));
        printf("%s%s\n", indent, buf_string(&line));
    }
    buf_fini(&line);
}

/* Its details go below it, since keys and URIs are both long. */
static void print_task(const json_t *task)
{
    const char *key = json_get_string(task, "key"), *name = json_get_string(task, "name");
    const char *job = path_name(json_get_string(task_last_attempt(task), "job"));
    struct brief ran = facts_running_time(task);
    struct buf text = BUF_WITH_LIMIT(16 * MIB);
    buf_printf(&text, "%-13s %6s  %s", task_state(task), ran.text, key);
    if (strcmp(name, path_name(key)) != 0)
        buf_printf(&text, " (%s)", name);
    if (*job)
        buf_printf(&text, ", job %s", job);
    print_lines(buf_slice(&text), "  ");
    buf_clear(&text);
    add_details(&text, task);
    print_lines(buf_slice(&text), "                          ");
    buf_fini(&text);
}

static void add_wish_facts(struct grid *grid, const json_t *job)
{
    const json_t *config = json_object_get(job, "runtimeConfig");
    const json_t *info = json_object_get(json_object_get(job, "pipelineSpec"), "pipelineInfo");
    struct buf parameters = BUF_WITH_LIMIT(16 * MIB);
    add_values(&parameters, json_object_get(config, "parameterValues"));
    facts_add(grid, "Pipeline", json_get_string(info, "name"));
    facts_add(grid, "Parameters", buf_string(&parameters));
    facts_add(grid, "Root", json_get_string(config, "gcsOutputDirectory"));
    facts_add(grid, "Acts as", json_get_string(job, "serviceAccount"));
    facts_add_pairs(grid, "Labels", json_object_get(job, "labels"), "=");
    buf_fini(&parameters);
}

static void add_output_facts(struct grid *grid, const json_t *tasks)
{
    struct buf outputs = BUF_WITH_LIMIT(16 * MIB);
    add_outputs(&outputs, json_array_get(tasks, 0));
    facts_add(grid, "Outputs", buf_string(&outputs));
    buf_fini(&outputs);
}

void report_outputs(const json_t *tasks)
{
    struct grid grid = GRID("ll");
    add_output_facts(&grid, tasks);
    grid_print(&grid, stdout);
}

void report_run(const json_t *run, const json_t *tasks)
{
    struct grid grid = GRID("ll");
    facts_add(&grid, "Run", json_get_string(run, "displayName"));
    facts_add(&grid, "Name", json_get_string(run, "name"));
    facts_add(&grid, "State", run_state(run));
    facts_add(&grid, "Schedule", path_name(json_get_string(run, "scheduleName")));
    facts_add(&grid, "Created", facts_local_time(run, "createTime").text);
    facts_add(&grid, "Ran for", facts_running_time(run).text);
    add_wish_facts(&grid, run);
    add_output_facts(&grid, tasks);
    facts_add(&grid, "Error", json_get_string(json_object_get(run, "error"), "message"));
    grid_print(&grid, stdout);
    putchar('\n');
    for (size_t i = 1; i < json_array_size(tasks); i++) /* the first is the run itself */
        print_task(json_array_get(tasks, i));
}

static const char *runs_begun(const json_t *schedule)
{
    const char *count = json_get_string(schedule, "startedRunCount");
    return *count ? count : "0";
}

static struct brief next_run(const json_t *schedule)
{
    bool is_active = strcmp(json_get_string(schedule, "state"), "ACTIVE") == 0;
    return is_active ? facts_local_time(schedule, "nextRunTime") : (struct brief){""};
}

void report_schedules(const json_t *schedules)
{
    struct grid grid = GRID("llllrl");
    grid_add_all(&grid, (const char *[]){"ID", "STATE", "CRON", "NEXT", "RUNS", "NAME"});
    for (size_t i = 0; i < json_array_size(schedules); i++) {
        const json_t *s = json_array_get(schedules, i);
        struct brief next = next_run(s);
        grid_add_all(&grid, (const char *[]){resource_id(s), json_get_string(s, "state"),
                                             json_get_string(s, "cron"), next.text, runs_begun(s),
                                             json_get_string(s, "displayName")});
    }
    grid_print(&grid, stdout);
}

void report_schedule(const json_t *schedule)
{
    const json_t *last = json_object_get(schedule, "lastScheduledRunResponse");
    struct grid grid = GRID("ll");
    facts_add(&grid, "Schedule", json_get_string(schedule, "displayName"));
    facts_add(&grid, "Name", json_get_string(schedule, "name"));
    facts_add(&grid, "State", json_get_string(schedule, "state"));
    facts_add(&grid, "Cron", json_get_string(schedule, "cron"));
    facts_add(&grid, "From", facts_local_time(schedule, "startTime").text);
    facts_add(&grid, "Until", facts_local_time(schedule, "endTime").text);
    facts_add(&grid, "Next run", next_run(schedule).text);
    facts_add(&grid, "Last tick", facts_local_time(last, "scheduledRunTime").text);
    facts_add(&grid, "Its outcome", json_get_string(last, "runResponse"));
    facts_add(&grid, "Runs", runs_begun(schedule));
    facts_add(&grid, "Most runs", json_get_string(schedule, "maxRunCount"));
    facts_add(&grid, "Most at once", json_get_string(schedule, "maxConcurrentActiveRunCount"));
    facts_add(&grid, "Late ticks",
              json_is_true(json_object_get(schedule, "allowQueueing")) ? "are queued"
                                                                       : "are skipped");
    add_wish_facts(&grid, schedule_template(schedule));
    grid_print(&grid, stdout);
}
