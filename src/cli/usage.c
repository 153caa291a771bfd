/* `trainyard usage`: what has been used and what it cost, as a table, JSON or CSV. */
#include "platform/control/cost/usage.h"
#include "base/log.h"
#include "base/number.h"
#include "cli/costs.h"
#include "cli/facts.h"
#include "cli/remote.h"
#include "engine/data/row_writer.h"

#define TABLE_ROWS 50

struct options {
    struct remote_options remote;
    const char *by, *period, *from, *to, *user, *label, *kind, *job;
    size_t limit;
    bool all_projects, csv;
};

/* A report has some of these. */
static const struct column {
    const char *field, *title, *heading; /* in JSON, a table and CSV */
    const char *by;                      /* the grouping that has it, beside "job" and its own */
} names[] =
    {
        {"job", "JOB", "job", "job"},
        {"displayName", "NAME", "name", "job"},
        {"kind", "KIND", "kind", "job"},
        {"user", "USER", "user", "job"},
        {"project", "PROJECT", "project", "job"},
        {"label", "LABEL", "label", ""},
        {"day", "DAY", "day", ""},
},
  hours[] = {
      {"replicaHours", "HOURS", "replica_hours"},
      {"cpuHours", "CPU-HOURS", "cpu_hours"},
      {"gibHours", "GIB-HOURS", "gib_hours"},
      {"acceleratorHours", "GPU-HOURS", "accelerator_hours"},
};

#define EACH(column, columns)                                                                      \
    for (const struct column *(column) = (columns); (column) < (columns) + COUNT_OF(columns);      \
         (column)++)

static int64_t micros_of(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

struct money_text costs_money(const json_t *object, const char *field)
{
    return money_format(micros_of(object, field), json_get_string(object, "currency"));
}

static struct number_text hours_of(const json_t *row, const char *field)
{
    double value = json_get_number(row, field);
    struct number_text out;
    snprintf(out.text, sizeof out.text, value > 0 && value < 0.1 ? "%.5f" : "%.2f", value);
    return out;
}

void costs_add_facts(struct grid *grid, const json_t *usage)
{
    if (json_get_number(usage, "replicaHours") == 0)
        return;
    facts_add(grid, "Used",
              path_format("%s CPU-hours, %s GiB-hours, %s GPU-hours",
                          hours_of(usage, "cpuHours").text, hours_of(usage, "gibHours").text,
                          hours_of(usage, "acceleratorHours").text)
                  .text);
    struct money_text cost = costs_money(usage, "costMicros");
    if (micros_of(usage, "hourlyMicros"))
        facts_add(grid, "Cost",
                  path_format("%s so far, at %s an hour", cost.text,
                              costs_money(usage, "hourlyMicros").text)
                      .text);
    else if (json_object_get(usage, "currency"))
        facts_add(grid, "Cost", cost.text);
}

static bool has_column(const json_t *report, const struct column *column)
{
    const char *by = json_get_string(report, "by");
    return strcmp(by, column->field) == 0 || strcmp(by, column->by) == 0;
}

static void add_field(struct buf *line, const char *text)
{
    struct cell cell = cell_of_text(slice_of(text));
    row_writer_add_cell(&(struct row_writer){.separator = ','}, line, true, SLICE(""), &cell);
    buf_add_char(line, ',');
}

/* With no row, it is the heading. */
static void print_record(const json_t *report, const json_t *row)
{
    const char *currency = json_get_string(report, "currency");
    struct buf line = BUF_WITH_LIMIT(MIB);
    EACH(column, names)
    if (has_column(report, column))
        add_field(&line, row ? json_get_string(row, column->field) : column->heading);
    EACH(column, hours)
    {
        if (row)
            buf_printf(&line, "%.9f,", json_get_number(row, column->field));
        else
            add_field(&line, column->heading);
    }
    if (!row)
        buf_printf(&line, "cost,currency");
    else
        buf_printf(&line, "%s,%s", *currency ? money_exact(micros_of(row, "costMicros")).text : "",
                   currency);
    puts(buf_string(&line));
    buf_fini(&line);
}

static void print_csv(const json_t *report)
{
    const json_t *rows = json_object_get(report, "rows");
    print_record(report, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_record(report, json_array_get(rows, i));
}

struct layout {
    const struct column *columns[COUNT_OF(names) + COUNT_OF(hours)];
    size_t name_count, count;
    char alignment[GRID_MAX_COLUMNS + 1];
    const char *currency;
};

/* A table leaves out what says little. */
static void lay_out(const json_t *report, bool all_projects, struct layout *l)
{
    bool is_by_job = has_column(report, &names[0]);
    const json_t *total = json_object_get(report, "total");
    *l = (struct layout){.currency = json_get_string(report, "currency")};
    EACH(column, names)
    if (has_column(report, column) &&
        (!is_by_job || all_projects || strcmp(column->field, "project") != 0))
        l->columns[l->count++] = column;
    l->name_count = l->count;
    EACH(column, hours)
    if (json_get_number(total, column->field) > 0 && strcmp(column->field, "gibHours") != 0)
        l->columns[l->count++] = column;
    memset(l->alignment, 'r', l->count + (*l->currency != '\0'));
    memset(l->alignment, 'l', l->name_count);
}

static void add_row(struct grid *grid, const struct layout *l, const json_t *row, bool is_total)
{
    for (size_t i = 0; i < l->name_count; i++) {
        const char *text = json_get_string(row, l->columns[i]->field);
        grid_add(grid, "%s", is_total ? (i ? "" : "Total") : *text ? text : "-");
    }
    for (size_t i = l->name_count; i < l->count; i++)
        grid_add(grid, "%s", hours_of(row, l->columns[i]->field).text);
    if (*l->currency)
        grid_add(grid, "%s", money_format(micros_of(row, "costMicros"), "").text);
}

static void print_table(const json_t *report, bool all_projects)
{
    const json_t *rows = json_object_get(report, "rows");
    const char *first = json_get_string(report, "firstDay"),
               *last = json_get_string(report, "lastDay");
    bool has_first = strcmp(first, day_format(0).text) != 0;
    bool has_last = strcmp(last, day_format(END_OF_DAYS - 1).text) != 0;
    log_info("%s from %s to %s, in UTC", json_array_size(rows) ? "Usage" : "No usage",
             has_first ? first : "the start", has_last ? last : "now");
    if (json_array_size(rows) == 0)
        return;
    struct layout l;
    lay_out(report, all_projects, &l);
    struct grid grid = GRID(l.alignment);
    for (size_t i = 0; i < l.count; i++)
        grid_add(&grid, "%s", l.columns[i]->title);
    if (*l.currency)
        grid_add(&grid, "%s", l.currency);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(&grid, &l, json_array_get(rows, i), false);
    add_row(&grid, &l, json_object_get(report, "total"), true);
    grid_print(&grid, stdout);
    if (!*l.currency)
        log_info("The server's config.yaml has no `prices`, so these are hours alone.");
}

static const char *escape(struct remote *r, const char *text)
{
    return remote_escape(r, text ? text : "");
}

static bool show(struct remote *r, const struct options *o, struct err *err)
{
    bool all = o->all_projects || (strcmp(o->by, "project") == 0 && !o->remote.project);
    size_t limit = o->limit ? o->limit : o->csv || o->remote.json ? USAGE_MAX_ROWS : TABLE_ROWS;
    json_t *report =
        remote_ask(r, "GET", NULL, err,
                   "/trainyard/v1/projects/%s/usage?by=%s&period=%s&from=%s&to=%s&user=%s&label=%s"
                   "&kind=%s&job=%s&limit=%zu",
                   all ? "-" : escape(r, r->project), escape(r, o->by), escape(r, o->period),
                   escape(r, o->from), escape(r, o->to), escape(r, o->user), escape(r, o->label),
                   escape(r, o->kind), escape(r, o->job), limit);
    if (!report)
        return false;
    if (o->remote.json)
        command_print_json(json_incref(report));
    else if (o->csv)
        print_csv(report);
    else
        print_table(report, all);
    if (json_is_true(json_object_get(report, "isCutShort")))
        log_warning("these are only the first %zu rows; %s shows more", limit,
                    limit < USAGE_MAX_ROWS ? "--limit" : "a shorter period");
    json_decref(report);
    return true;
}

static enum exit_status run(int argc, char **argv)
{
    struct options options = {.by = "job"};
    struct operands operands;
    if (!command_parse(&usage_command, argc, argv, &options, &operands))
        return EXIT_USAGE;
    if (options.csv && options.remote.json)
        return command_misused(&usage_command, "give --csv or --json, not both");
    struct err err;
    struct remote remote;
    bool ok = remote_open(&remote, &options.remote, &err) && show(&remote, &options, &err);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag report_flags[] = {
    {"by", "WORD", "job (the default), user, label, label:KEY, kind, day or project.", FLAG_TEXT,
     OPTION(by)},
    {"period", "WHEN",
     "This month (the default), week or day; total; or 2031, 2031-04, 2031-04-17.", FLAG_TEXT,
     OPTION(period)},
    {"from", "WHEN", "The first day, instead of --period.", FLAG_TEXT, OPTION(from)},
    {"to", "WHEN", "The last day.", FLAG_TEXT, OPTION(to)},
    {"limit", "N", "The most rows; 50 by default in a table.", FLAG_SIZE, OPTION(limit), 1,
     USAGE_MAX_ROWS},
    {"csv", NULL, "Print CSV that is safe to open in a spreadsheet.", FLAG_SWITCH, OPTION(csv)},
    {0},
};

static const struct flag filter_flags[] = {
    {"user", "NAME", "Only what this user started.", FLAG_TEXT, OPTION(user)},
    {"label", "KEY=VALUE", "Only what has this label.", FLAG_TEXT, OPTION(label)},
    {"kind", "WORD", "Only one of job, pipeline, batch, endpoint and pool.", FLAG_TEXT,
     OPTION(kind)},
    {"job", "ID", "Only this job, endpoint or pool.", FLAG_TEXT, OPTION(job)},
    {"all-projects", NULL, "Every project that you may see, as with --by project.", FLAG_SWITCH,
     OPTION(all_projects)},
    {0},
};

const struct command usage_command = {
    .name = "usage",
    .synopsis = "[--by WORD] [--period WHEN] [FLAGS]",
    .summary = "Show what has been used, and what it cost",
    .description = "Shows the hours and the cost of jobs, endpoints and pools, up to this moment.\n"
                   "Days are in UTC.\n",
    .examples = "  trainyard usage --by user\n"
                "  trainyard usage --by label:team --period 2031-04 --csv > april.csv\n",
    .groups = (const struct flag_group[]){{"Report", report_flags},
                                          {"Filters", filter_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .run = run,
};
