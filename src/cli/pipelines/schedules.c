/* `trainyard pipelines schedules`. */
#include "base/log.h"
#include "cli/facts.h"
#include "cli/pipelines/commands.h"
#include "cli/pipelines/report.h"
#include "cli/pipelines/wish.h"

static const struct command create_verb, list_verb, describe_verb, update_verb, pause_verb,
    resume_verb, delete_verb;

static json_t *text_or_null(const char *text)
{
    return text ? json_of_slice(slice_of(text)) : NULL;
}

static json_t *count_or_null(size_t count)
{
    return count == COUNT_NOT_GIVEN ? NULL : json_of_count(count);
}

/* A new Schedule with only what the flags give. */
static json_t *new_terms(const struct pipeline_options *o)
{
    return json_pack("{so* so* so* so* so* so* so*}", "displayName", text_or_null(o->name), "cron",
                     text_or_null(o->cron), "startTime", text_or_null(o->start), "endTime",
                     text_or_null(o->end), "maxRunCount", count_or_null(o->max_runs),
                     "maxConcurrentActiveRunCount", count_or_null(o->max_active), "allowQueueing",
                     o->late == LATE_NOT_GIVEN ? NULL : json_boolean(o->late == LATE_QUEUED));
}

static bool create(const struct pipeline_call *call, struct err *err)
{
    if (!call->options->cron)
        return err_set(err, ERR_INVALID_ARGUMENT, "say when, as with --cron '30 2 * * *'");
    json_t *job = wish_new_job(call, err);
    if (!job)
        return false;
    struct path parent = pipeline_verb_parent(call);
    json_t *wish = new_terms(call->options);
    json_object_update_new(wish, json_pack("{sO* si s{ss so}}", "displayName",
                                           json_object_get(job, "displayName"),
                                           "maxConcurrentRunCount", 1, "createPipelineJobRequest",
                                           "parent", parent.text, "pipelineJob", job));
    json_t *schedule = remote_ask(call->remote, "POST", wish, err, "/v1/%s/schedules", parent.text);
    if (!schedule)
        return false;
    if (call->options->remote.json) {
        command_print_json(json_pack("{sO}", "schedule", schedule));
    } else {
        struct brief first = facts_local_time(schedule, "nextRunTime");
        log_info("%s%s", *first.text ? "The first run is at " : "It ends before any run",
                 first.text);
        puts(resource_id(schedule));
    }
    json_decref(schedule);
    return true;
}

static bool list(const struct pipeline_call *call, struct err *err)
{
    static const struct pipeline_listing listing = {"schedules", "schedules", "", report_schedules};
    const char *filter = call->options->filter;
    return pipeline_verb_list(call, &listing, filter ? filter : "", err);
}

static bool describe(const struct pipeline_call *call, struct err *err)
{
    if (call->options->remote.json)
        command_print_json(json_pack("{sO}", "schedule", call->resource));
    else
        report_schedule(call->resource);
    return true;
}

static bool update(const struct pipeline_call *call, struct err *err)
{
    json_t *terms = new_terms(call->options), *value;
    struct buf query = BUF_WITH_LIMIT(KIB);
    const char *field;
    json_object_foreach(terms, field, value)
        buf_printf(&query, "%s%s", query.size ? "," : "?updateMask=", field);
    bool ok = query.size
                  ? pipeline_verb_change(call, "PATCH", buf_string(&query), json_incref(terms),
                                         "Updated the schedule", err)
                  : err_set(err, ERR_INVALID_ARGUMENT, "give a flag that says what to change");
    buf_fini(&query);
    json_decref(terms);
    return ok;
}

static bool pause_schedule(const struct pipeline_call *call, struct err *err)
{
    return pipeline_verb_change(call, "POST", ":pause", json_object(), "Paused the schedule", err);
}

static bool resume(const struct pipeline_call *call, struct err *err)
{
    json_t *body = json_pack("{sb}", "catchUp", call->options->catch_up);
    return pipeline_verb_change(call, "POST", ":resume", body, "Resumed the schedule", err);
}

static bool delete_schedule(const struct pipeline_call *call, struct err *err)
{
    return pipeline_verb_change(call, "DELETE", "", NULL, "Deleted the schedule", err);
}

static enum exit_status run_create(int argc, char **argv)
{
    return pipeline_verb_run(&create_verb, ON_NOTHING, create, argc, argv);
}

static enum exit_status run_list(int argc, char **argv)
{
    return pipeline_verb_run(&list_verb, ON_NOTHING, list, argc, argv);
}

static enum exit_status run_describe(int argc, char **argv)
{
    return pipeline_verb_run(&describe_verb, ON_SCHEDULE, describe, argc, argv);
}

static enum exit_status run_update(int argc, char **argv)
{
    return pipeline_verb_run(&update_verb, ON_SCHEDULE, update, argc, argv);
}

static enum exit_status run_pause(int argc, char **argv)
{
    return pipeline_verb_run(&pause_verb, ON_SCHEDULE, pause_schedule, argc, argv);
}

static enum exit_status run_resume(int argc, char **argv)
{
    return pipeline_verb_run(&resume_verb, ON_SCHEDULE, resume, argc, argv);
}

static enum exit_status run_delete(int argc, char **argv)
{
    return pipeline_verb_run(&delete_verb, ON_SCHEDULE, delete_schedule, argc, argv);
}

static const struct flag when_flags[] = {
    {"cron", "TEXT", "Such as '30 2 * * MON', in UTC, or 'TZ=Europe/Paris 30 2 * * *'.", FLAG_TEXT,
     PIPELINE_OPTION(cron)},
    {"start", "TIME", "No run comes before it. Like 2031-04-17T00:00:00Z.", FLAG_TEXT,
     PIPELINE_OPTION(start)},
    {"end", "TIME", "No run comes after it.", FLAG_TEXT, PIPELINE_OPTION(end)},
    {"max-runs", "N", "In all. 0, the default, is no limit.", FLAG_SIZE, PIPELINE_OPTION(max_runs),
     0, 1e9},
    {"max-active", "N", "Runs under way at once. 0, the default, is no limit.", FLAG_SIZE,
     PIPELINE_OPTION(max_active), 0, 1e9},
    {"late", "WORD", "What becomes of a run that cannot start on time.", FLAG_CHOICE,
     PIPELINE_OPTION(late), .choices = (const char *const[]){"skip", "queue", NULL}},
    {0},
};

static const struct command create_verb = {
    .name = "pipelines schedules create",
    .synopsis = "FILE [NAME=VALUE...] --cron TEXT [FLAGS]",
    .summary = "Run a compiled pipeline again and again",
    .description =
        "Prints the new schedule's id. The pipeline is given as for `trainyard pipelines run`.\n",
    .examples = "  trainyard pipelines schedules create pipeline.yaml data=gs://data/churn.csv \\\n"
                "    --name nightly --cron 'TZ=Europe/Paris 30 2 * * *' --max-active 1\n",
    .groups =
        (const struct flag_group[]){
            {"When", when_flags}, {"Each run", wish_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_create,
};

static const struct command list_verb = {
    .name = "pipelines schedules list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's schedules",
    .description = "Lists the project's schedules, newest first.\n",
    .examples = "  trainyard pipelines schedules list --filter state=ACTIVE\n",
    .groups =
        (const struct flag_group[]){{"Flags", pipeline_list_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .run = run_list,
};

static const struct command describe_verb = {
    .name = "pipelines schedules describe",
    .synopsis = "SCHEDULE [FLAGS]",
    .summary = "Show a schedule",
    .description = "Shows what a schedule runs and when, and what came of its last tick.\n"
                   "`trainyard pipelines list --schedule SCHEDULE` lists its runs.\n",
    .examples = "  trainyard pipelines schedules describe nightly\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_describe,
};

static const struct flag update_flags[] = {
    {"name", "TEXT", "A new name.", FLAG_TEXT, PIPELINE_OPTION(name)},
    {0},
};

static const struct command update_verb = {
    .name = "pipelines schedules update",
    .synopsis = "SCHEDULE FLAGS",
    .summary = "Change when a schedule runs",
    .description =
        "Changes what the flags name. A completed schedule goes on if they allow more runs.\n",
    .examples = "  trainyard pipelines schedules update nightly --cron '0 4 * * *'\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", update_flags}, {"When", when_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run_update,
};

static const struct command pause_verb = {
    .name = "pipelines schedules pause",
    .synopsis = "SCHEDULE [FLAGS]",
    .summary = "Begin no more runs for now",
    .description = "Pauses the schedule. Runs that are under way go on.\n",
    .examples = "  trainyard pipelines schedules pause nightly\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_pause,
};

static const struct flag resume_flags[] = {
    {"catch-up", NULL, "First begin every run that was missed.", FLAG_SWITCH,
     PIPELINE_OPTION(catch_up)},
    {0},
};

static const struct command resume_verb = {
    .name = "pipelines schedules resume",
    .synopsis = "SCHEDULE [FLAGS]",
    .summary = "Go on with a paused schedule",
    .description = "Resumes the schedule, from its next tick.\n",
    .examples = "  trainyard pipelines schedules resume nightly --catch-up\n",
    .groups = (const struct flag_group[]){{"Flags", resume_flags}, PIPELINE_SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run_resume,
};

static const struct command delete_verb = {
    .name = "pipelines schedules delete",
    .synopsis = "SCHEDULE [FLAGS]",
    .summary = "Delete a schedule",
    .description = "Deletes the schedule. Its runs stay, and those under way go on.\n",
    .examples = "  trainyard pipelines schedules delete nightly\n",
    .groups = pipeline_server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_delete,
};

const struct command schedules_command = {
    .name = "pipelines schedules",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Run pipelines by a cron expression",
    .description =
        "A schedule begins a run of a pipeline at each time that its cron expression names.\n",
    .examples = "  trainyard pipelines schedules create pipeline.yaml --cron '30 2 * * *'\n",
    .verbs = (const struct command *const[]){&create_verb, &list_verb, &describe_verb, &update_verb,
                                             &pause_verb, &resume_verb, &delete_verb, NULL},
};
