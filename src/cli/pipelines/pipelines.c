/* `trainyard pipelines`, and its verbs for runs. */
#include "base/log.h"
#include "cli/facts.h"
#include "cli/pipelines/commands.h"
#include "cli/pipelines/report.h"
#include "cli/pipelines/tasks.h"
#include "cli/pipelines/wish.h"

static const struct command run_verb, list_verb, describe_verb, logs_verb, cancel_verb, delete_verb;

typedef void run_printer(const json_t *run, const json_t *tasks);

static bool show(const struct pipeline_call *call, json_t *run, run_printer *print, struct err *err)
{
    json_t *report = tasks_get(call->remote, run, err), *tasks = json_object_get(report, "tasks");
    if (!report)
        return false;
    if (call->options->remote.json)
        command_print_json(json_pack("{sO sO*}", "pipelineJob", run, "tasks", tasks));
    else
        print(run, tasks);
    json_decref(report);
    return true;
}

static void print_outputs(const json_t *run, const json_t *tasks)
{
    report_outputs(tasks);
}

static bool attend(const struct pipeline_call *call, const json_t *begun, struct err *err)
{
    log_info("Started the run %s", resource_id(begun));
    if (!tasks_attend(call->remote, begun, call->options->remote.json ? stderr : stdout, err))
        return false;
    json_t *run =
        remote_ask(call->remote, "GET", NULL, err, "/v1/%s", json_get_string(begun, "name"));
    const char *message = json_get_string(json_object_get(run, "error"), "message");
    bool ok = run && show(call, run, print_outputs, err);
    if (ok && strcmp(run_state(run), "SUCCEEDED") != 0)
        ok = err_set(err, ERR_ABORTED, "the run %s is %s: %.*s", resource_id(run), run_state(run),
                     (int)strcspn(message, "\n"), message);
    else if (ok)
        log_info("The run %s succeeded in %s", resource_id(run), facts_running_time(run).text);
    json_decref(run);
    return ok;
}

static bool start(const struct pipeline_call *call, struct err *err)
{
    const struct pipeline_options *o = call->options;
    json_t *wish = wish_new_job(call, err);
    json_t *run =
        wish ? remote_ask(call->remote, "POST", wish, err, "/v1/%s/pipelineJobs?pipelineJobId=%s",
                          pipeline_verb_parent(call).text,
                          remote_escape(call->remote, o->id ? o->id : ""))
             : NULL;
    if (!run)
        return false;
    bool ok = true;
    if (o->follow)
        ok = attend(call, run, err);
    else if (o->remote.json)
        command_print_json(json_pack("{sO}", "pipelineJob", run));
    else
        puts(resource_id(run));
    json_decref(run);
    return ok;
}

static bool list(const struct pipeline_call *call, struct err *err)
{
    static const struct pipeline_listing listing = {"pipelineJobs", "pipeline runs",
                                                    REPORT_RUN_FIELDS, report_runs};
    const struct pipeline_options *o = call->options;
    if (!o->schedule)
        return pipeline_verb_list(call, &listing, o->filter ? o->filter : "", err);
    json_t *schedule =
        resource_client_find(call->remote, "schedules", "schedule", o->schedule, err);
    struct buf filter = BUF_WITH_LIMIT(MIB);
    buf_printf(&filter, "schedule_name=\"%s\"", json_get_string(schedule, "name"));
    if (o->filter)
        buf_printf(&filter, " AND (%s)", o->filter);
    bool ok = schedule && pipeline_verb_list(call, &listing, buf_string(&filter), err);
    buf_fini(&filter);
    json_decref(schedule);
    return ok;
}

static bool describe(const struct pipeline_call *call, struct err *err)
{
    return show(call, call->resource, report_run, err);
}

static bool logs(const struct pipeline_call *call, struct err *err)
{
    const struct pipeline_options *o = call->options;
    struct tasks_view view = {
        {stdout, o->filter, o->tail, o->follow, .timestamps = o->timestamps,
         .collected = o->remote.json ? json_array() : NULL},
        .only = call->operands->count > 1 ? call->operands->items[1] : NULL,
    };
    bool ok = tasks_print_logs(call->remote, call->resource, &view, err);
    if (ok && view.log.collected)
        command_print_json(json_pack("{sO}", "entries", view.log.collected));
    json_decref(view.log.collected);
    return ok;
}

static bool cancel(const struct pipeline_call *call, struct err *err)
{
    return pipeline_verb_change(call, "POST", ":cancel", json_object(), "Cancelling the run", err);
}

static bool delete_run(const struct pipeline_call *call, struct err *err)
{
    return pipeline_verb_change(call, "DELETE", "", NULL, "Deleted the run", err);
}

static enum exit_status run_run(int argc, char **argv)
{
    return pipeline_verb_run(&run_verb, ON_NOTHING, start, argc, argv);
}

static enum exit_status run_list(int argc, char **argv)
{
    return pipeline_verb_run(&list_verb, ON_NOTHING, list, argc, argv);
}

static enum exit_status run_describe(int argc, char **argv)
{
    return pipeline_verb_run(&describe_verb, ON_RUN, describe, argc, argv);
}

static enum exit_status run_logs(int argc, char **argv)
{
    return pipeline_verb_run(&logs_verb, ON_RUN, logs, argc, argv);
}

static enum exit_status run_cancel(int argc, char **argv)
{
    return pipeline_verb_run(&cancel_verb, ON_RUN, cancel, argc, argv);
}

static enum exit_status run_delete(int argc, char **argv)
{
    return pipeline_verb_run(&delete_verb, ON_RUN, delete_run, argc, argv);
}

static const struct flag run_flags[] = {
    {"follow", NULL, "Print the steps' logs, and fail if the run does. Ctrl-C cancels it.",
     FLAG_SWITCH, PIPELINE_OPTION(follow)},
    {"id", "ID", "The run's id. By default the server chooses one.", FLAG_TEXT,
     PIPELINE_OPTION(id)},
    {0},
};

static const struct command run_verb = {
    .name = "pipelines run",
    .synopsis = "FILE [NAME=VALUE...] [FLAGS]",
    .summary = "Run a compiled pipeline",
    .description = "Prints the new run's id. FILE is the YAML or JSON that KFP's compiler wrote. "
                   "Each value is\n"
                   "read as its parameter's type; a list or a dictionary is JSON.\n",
    .examples =
        "  trainyard pipelines run pipeline.yaml data=gs://data/churn.csv trials=20 --follow\n"
        "  trainyard pipelines run sweep.yaml 'rates=[0.1, 0.01]' --no-cache\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", run_flags}, {"The run", wish_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_run,
};

static const struct flag list_flags[] = {
    {"schedule", "SCHEDULE", "Only the runs that it began.", FLAG_TEXT, PIPELINE_OPTION(schedule)},
    {0},
};

static const struct command list_verb = {
    .name = "pipelines list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's runs",
    .description = "Lists the project's pipeline runs, newest first.\n",
    .examples = "  trainyard pipelines list --filter state=PIPELINE_STATE_FAILED\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", pipeline_list_flags}, {"Runs", list_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .run = run_list,
};

static const struct command describe_verb = {
    .name = "pipelines describe",
    .synopsis = "RUN [FLAGS]",
    .summary = "Show a run and its tasks",
    .description =
        "Shows each task's state, time, job and outputs, and which run its result came from or\n"
        "why the cache had none. RUN is an id, or a name that only one run has.\n",
    .examples = "  trainyard pipelines describe churn-20310417093000\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_describe,
};

static const struct flag logs_flags[] = {
    {"follow", NULL, "Go on until the run ends. Ctrl-C leaves it running.", FLAG_SWITCH,
     PIPELINE_OPTION(follow)},
    {"tail", "N", "Start with only the last N lines of each step.", FLAG_SIZE,
     PIPELINE_OPTION(tail), 1, 1e6},
    {"filter", "TEXT", "Such as severity>=WARNING.", FLAG_TEXT, PIPELINE_OPTION(filter)},
    {"timestamps", NULL, "Show each line's time and severity.", FLAG_SWITCH,
     PIPELINE_OPTION(timestamps)},
    {0},
};

static const struct command logs_verb = {
    .name = "pipelines logs",
    .synopsis = "RUN [TASK] [FLAGS]",
    .summary = "Print the logs of a run's steps",
    .description =
        "Prints what each step has written. TASK chooses one step, or all inside a loop or a\n"
        "nested pipeline.\n",
    .examples = "  trainyard pipelines logs churn-20310417093000 train --follow\n",
    .groups = (const struct flag_group[]){{"Flags", logs_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = 2,
    .run = run_logs,
};

static const struct command cancel_verb = {
    .name = "pipelines cancel",
    .synopsis = "RUN [FLAGS]",
    .summary = "Stop a run",
    .description = "Cancels the steps that are under way, and the jobs that they have launched.\n",
    .examples = "  trainyard pipelines cancel churn-20310417093000\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_cancel,
};

static const struct command delete_verb = {
    .name = "pipelines delete",
    .synopsis = "RUN [FLAGS]",
    .summary = "Delete a run that has ended",
    .description = "Deletes the run. What it wrote to buckets, and its lineage, stay.\n",
    .examples = "  trainyard pipelines delete churn-20310417093000\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_delete,
};

const struct command pipelines_command = {
    .name = "pipelines",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Run KFP pipelines, now or on a schedule",
    .description = "These are the same PipelineJobs and Schedules that Google's SDK sees.\n",
    .examples = "  trainyard pipelines run pipeline.yaml data=gs://data/churn.csv --follow\n"
                "  trainyard pipelines schedules create pipeline.yaml --cron '30 2 * * *'\n",
    .verbs = (const struct command *const[]){&run_verb, &list_verb, &describe_verb, &logs_verb,
                                             &cancel_verb, &delete_verb, &schedules_command, NULL},
};
