#include "cli/experiments.h"

#include "base/log.h"
#include "base/timestamp.h"
#include "cli/chart.h"
#include "cli/facts.h"
#include "cli/report.h"
#include "cli/run_chart.h"
#include "cli/run_client.h"
#include "cli/run_record.h"
#include "cli/run_table.h"
#include "platform/control/tracking/tracked.h"

#define USUAL_LIMIT 50
#define MOST_RUNS 1e6

struct options {
    struct remote_options remote;
    const char *filter, *sort, *columns, *metric;
    size_t limit;
    bool descending, all, csv;
};

/* What a verb does, once the records that its operands stand for have been read. */
typedef bool verb_action(struct run_client *c, const struct options *options, struct err *err);

static const struct command list_verb, runs_verb, describe_verb, compare_verb, chart_verb;

static bool list_experiments(struct run_client *c, const struct options *options, struct err *err)
{
    json_t *rows = json_array(), *e;
    size_t i;
    json_array_foreach(c->experiments, i, e) {
        int64_t time_us = json_integer_value(json_object_get(e, "creation_time")) * 1000;
        json_array_append_new(rows,
                              json_pack("{ss ss ss ss}", "name", json_get_string(e, "name"), "id",
                                        json_get_string(e, "experiment_id"), "createTime",
                                        timestamp_format(time_us).text, "artifacts",
                                        json_get_string(e, "artifact_location")));
    }
    if (options->remote.json) {
        command_print_json(json_pack("{so}", "experiments", rows));
        return true;
    }
    struct grid grid = GRID("lll");
    grid_add_all(&grid, (const char *[]){"NAME", "ID", "CREATED"});
    json_array_foreach(rows, i, e)
        grid_add_all(&grid, (const char *[]){json_get_string(e, "name"), json_get_string(e, "id"),
                                             facts_local_time(e, "createTime").text});
    grid_print(&grid, stdout);
    json_decref(rows);
    return true;
}

static struct number_text duration_of(const json_t *record)
{
    int64_t start_us, end_us;
    if (!timestamp_parse(slice_of(json_get_string(record, "startTime")), &start_us) ||
        !timestamp_parse(slice_of(json_get_string(record, "endTime")), &end_us) ||
        end_us < start_us)
        return (struct number_text){""};
    return format_duration((double)(end_us - start_us) / SECOND_US);
}

/* Sorts the rows and keeps those within the limit. `*by` stays zeroed without --sort. */
static bool choose_rows(struct run_table *table, const struct options *options,
                        struct run_column *by, struct err *err)
{
    size_t count = json_array_size(table->records);
    if (options->sort && count) {
        if (!run_table_find(table, slice_of(options->sort), by, err))
            return false;
        run_table_sort(table, *by, options->descending);
    }
    if (count > options->limit)
        log_info("Showing the first %zu; --limit shows more.", options->limit);
    run_table_keep_first(table, options->limit);
    return true;
}

static bool list_runs(struct run_client *c, const struct options *options, struct err *err)
{
    struct run_table table;
    struct run_column by = {0};
    run_table_init(&table, c->records);
    bool ok = choose_rows(&table, options, &by, err);
    run_table_fini(&table);
    if (ok && options->remote.json)
        command_print_json(json_pack("{sO}", "runs", c->records));
    if (!ok || options->remote.json)
        return ok;
    struct grid grid = GRID("llllllr");
    grid_add_all(
        &grid, (const char *[]){"RUN", "ID", "EXPERIMENT", "SOURCE", "STATUS", "STARTED", "TOOK"});
    size_t i;
    json_t *run;
    json_array_foreach(c->records, i, run) {
        struct path id = path_format("%.*s", run_record_id_width(run), json_get_string(run, "id"));
        grid_add_all(&grid,
                     (const char *[]){
                         json_get_string(run, "name"), id.text, json_get_string(run, "experiment"),
                         json_get_string(run, "source"), json_get_string(run, "status"),
                         facts_local_time(run, "startTime").text, duration_of(run).text});
    }
    grid_print(&grid, stdout);
    return true;
}

static void print_facts(const json_t *run)
{
    json_t *metrics = json_object(), *value;
    const char *key;
    json_object_foreach(json_object_get(run, "metrics"), key, value)
        json_object_set_new(metrics, key, param_to_text(value));
    struct grid grid = GRID("ll");
    facts_add(&grid, "Name", json_get_string(run, "name"));
    facts_add(&grid, "Id", json_get_string(run, "id"));
    facts_add(&grid, "Experiment", json_get_string(run, "experiment"));
    facts_add(&grid, "Source", json_get_string(run, "source"));
    facts_add(&grid, "Status", json_get_string(run, "status"));
    facts_add(&grid, "Started", facts_local_time(run, "startTime").text);
    facts_add(&grid, "Took", duration_of(run).text);
    facts_add_pairs(&grid, "Parameters", json_object_get(run, "params"), " = ");
    facts_add_pairs(&grid, "Metrics", metrics, " = ");
    facts_add_pairs(&grid, "Tags", json_object_get(run, "tags"), " = ");
    facts_add(&grid, "Artifacts", json_get_string(run, "artifacts"));
    grid_print(&grid, stdout);
    json_decref(metrics);
}

static bool describe(struct run_client *c, const struct options *options, struct err *err)
{
    if (json_array_size(c->records) != 1)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "that names %s; `trainyard experiments runs` gives the id of each",
                       json_array_size(c->records) ? "several runs" : "no run");
    if (options->remote.json)
        command_print_json(json_incref(json_array_get(c->records, 0)));
    else
        print_facts(json_array_get(c->records, 0));
    return true;
}

static bool compare(struct run_client *c, const struct options *options, struct err *err)
{
    struct run_table table;
    struct run_column by = {0};
    run_table_init(&table, c->records);
    bool ok =
        choose_rows(&table, options, &by, err) &&
        (!options->columns || run_table_pick_columns(&table, slice_of(options->columns), err));
    if (ok && !options->columns && !options->all)
        run_table_drop_alike(&table, by);
    if (ok && options->remote.json)
        command_print_json(run_table_to_json(&table));
    else if (ok && options->csv)
        run_table_print_csv(&table);
    else if (ok)
        run_table_print(&table);
    fflush(stdout);
    if (table.alike_count)
        log_info("Left out %zu that %s the same in every run; --all shows %s.", table.alike_count,
                 table.alike_count == 1 ? "is" : "are", table.alike_count == 1 ? "it" : "them");
    run_table_fini(&table);
    return ok;
}

static bool chart(struct run_client *c, const struct options *options, struct err *err)
{
    struct run_table table;
    struct run_column by = {0}, metric;
    run_table_init(&table, c->records);
    bool ok =
        run_table_find(&table, slice_of(options->metric), &metric, err) &&
        (strcmp(metric.section, "metrics") == 0 ||
         err_set(err, ERR_INVALID_ARGUMENT, "--metric names a parameter, which has no steps"));
    if (ok)
        run_table_keep_having(&table, metric);
    ok = ok && choose_rows(&table, options, &by, err) &&
         run_chart_print(c, metric.key, options->remote.json, err);
    run_table_fini(&table);
    return ok;
}

static const char *misuse_of(const struct command *verb, const struct options *options)
{
    return options->csv && options->remote.json      ? "give --csv or --json, not both"
           : options->descending && !options->sort   ? "--descending needs --sort"
           : verb == &chart_verb && !options->metric ? "say which metric, as in --metric loss"
                                                     : NULL;
}

static enum exit_status run(const struct command *verb, verb_action *act, int argc, char **argv)
{
    struct options options = {0};
    struct operands operands;
    if (!command_parse(verb, argc, argv, &options, &operands))
        return EXIT_USAGE;
    if (misuse_of(verb, &options))
        return command_misused(verb, misuse_of(verb, &options));
    if (!options.limit)
        options.limit = verb == &chart_verb                  ? CHART_MAX_LINES
                        : options.csv || options.remote.json ? (size_t)MOST_RUNS
                                                             : USUAL_LIMIT;
    struct err err;
    struct remote remote;
    bool needs_all = options.sort || options.metric;
    struct run_client c = {&remote, options.filter, needs_all ? SIZE_MAX : options.limit + 1};
    bool ok = remote_open(&remote, &options.remote, &err) && run_client_open(&c, &err) &&
              (verb != &runs_verb || operands.count || run_client_add_all(&c, &err));
    for (size_t i = 0; ok && i < operands.count; i++)
        ok = run_client_add(&c, operands.items[i], &err);
    ok = ok && act(&c, &options, &err);
    run_client_close(&c);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

static enum exit_status run_list(int argc, char **argv)
{
    return run(&list_verb, list_experiments, argc, argv);
}

static enum exit_status run_runs(int argc, char **argv)
{
    return run(&runs_verb, list_runs, argc, argv);
}

static enum exit_status run_describe(int argc, char **argv)
{
    return run(&describe_verb, describe, argc, argv);
}

static enum exit_status run_compare(int argc, char **argv)
{
    return run(&compare_verb, compare, argc, argv);
}

static enum exit_status run_chart(int argc, char **argv)
{
    return run(&chart_verb, chart, argc, argv);
}

#define OPTION(member) offsetof(struct options, member)
#define SERVER_FLAGS                                                                               \
    {                                                                                              \
        "Server", remote_flags, OPTION(remote)                                                     \
    }

static const struct flag row_flags[] = {
    {"filter", "FILTER", "Only an experiment's runs that meet this, as in MLflow's search.",
     FLAG_TEXT, OPTION(filter)},
    {"sort", "KEY", "Order by this metric or parameter, lowest first. The default is newest first.",
     FLAG_TEXT, OPTION(sort)},
    {"descending", NULL, "With --sort, highest first.", FLAG_SWITCH, OPTION(descending)},
    {"limit", "N", "At most this many. The default is 50 in a table, and 6 in a chart.", FLAG_SIZE,
     OPTION(limit), 1, MOST_RUNS},
    {0},
};

static const struct flag column_flags[] = {
    {"all", NULL, "Also show what is the same in every run.", FLAG_SWITCH, OPTION(all)},
    {"columns", "A,B", "Show just these parameters and metrics.", FLAG_TEXT, OPTION(columns)},
    {"csv", NULL, "Print CSV that is safe to open in a spreadsheet.", FLAG_SWITCH, OPTION(csv)},
    {0},
};

static const struct flag chart_flags[] = {
    {"metric", "KEY", "The metric to draw.", FLAG_TEXT, OPTION(metric)},
    {0},
};

static const struct flag_group server_alone[] = {SERVER_FLAGS, {0}};

static const struct command list_verb = {
    .name = "experiments list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's experiments",
    .description = "Lists those of MLflow and of Google's SDK, and one for each pipeline.\n",
    .examples = "  trainyard experiments list\n",
    .groups = server_alone,
    .run = run_list,
};

static const struct command runs_verb = {
    .name = "experiments runs",
    .synopsis = "[WHAT...] [FLAGS]",
    .summary = "List runs",
    .description = "Lists the runs of what is named, or else of every experiment.\n",
    .examples = "  trainyard experiments runs churn --filter \"metrics.auc > 0.9\"\n",
    .groups = (const struct flag_group[]){{"Runs", row_flags}, SERVER_FLAGS, {0}},
    .most_operands = MAX_OPERANDS,
    .run = run_runs,
};

static const struct command describe_verb = {
    .name = "experiments describe",
    .synopsis = "RUN [FLAGS]",
    .summary = "Show a run's parameters, metrics and tags",
    .description = "RUN is a run's name, its id or the start of that, or a job.\n",
    .examples = "  trainyard experiments describe 3fa85f64\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_describe,
};

static const struct command compare_verb = {
    .name = "experiments compare",
    .synopsis = "WHAT... [FLAGS]",
    .summary = "Show runs' parameters and metrics side by side",
    .description = "A row for each run, trial or job, and a column for each parameter and metric\n"
                   "in which they differ.\n",
    .examples = "  trainyard experiments compare churn --sort auc --descending --limit 10\n"
                "  trainyard experiments compare churn churn-tuning --all --csv > runs.csv\n",
    .groups =
        (const struct flag_group[]){
            {"Rows", row_flags}, {"Columns", column_flags}, SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_compare,
};

static const struct command chart_verb = {
    .name = "experiments chart",
    .synopsis = "WHAT... --metric KEY [FLAGS]",
    .summary = "Draw a metric of several runs against their steps",
    .description = "A line for each run, trial or job. With --json it prints the points.\n",
    .examples = "  trainyard experiments chart churn --metric loss --sort loss --limit 3\n",
    .groups =
        (const struct flag_group[]){{"Chart", chart_flags}, {"Runs", row_flags}, SERVER_FLAGS, {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_chart,
};

const struct command experiments_command = {
    .name = "experiments",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "List, compare and chart runs",
    .description =
        "Runs come from MLflow, Google's SDK and pipelines. WHAT is an experiment, a pipeline,\n"
        "a run, a tuning job, a study or a job, by its name or its id.\n",
    .examples = "  trainyard experiments list\n"
                "  trainyard experiments compare churn --sort auc --descending\n",
    .verbs = (const struct command *const[]){&list_verb, &runs_verb, &describe_verb, &compare_verb,
                                             &chart_verb, NULL},
};
