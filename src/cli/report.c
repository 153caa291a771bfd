#include "cli/report.h"

#include <math.h>

#include "base/text.h"
#include "cli/grid.h"
#include "ledger/ledger.h"

PRINTF_LIKE(1) static struct number_text format_short(const char *format, ...)
{
    struct number_text out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    out.size = strlen(out.text);
    return out;
}

struct number_text format_duration(double seconds)
{
    if (seconds < 0.9995)
        return format_short("%.0f ms", seconds * 1e3);
    if (seconds < 59.95)
        return format_short("%.1f s", seconds);
    long whole = lround(fmin(seconds, 1e9));
    return whole < 3600 ? format_short("%ld min %02ld s", whole / 60, whole % 60)
                        : format_short("%ld h %02ld min", whole / 3600, whole / 60 % 60);
}

struct number_text format_rate(double per_second)
{
    if (per_second < 999.5)
        return format_short("%.0f", per_second);
    return per_second < 999500 ? format_short("%.3gk", per_second / 1e3)
                               : format_short("%.3gM", per_second / 1e6);
}

struct number_text format_figure(double value)
{
    double size = fabs(value);
    if (size >= 1e4 && size < 1e15)
        return format_short("%s%s", value < 0 ? "-" : "",
                            number_with_commas((uint64_t)llround(size)).text);
    if (size >= 1e15 || (size < 1e-3 && size > 0))
        return format_short("%.3e", value);
    return format_short("%.*f", size < 10 ? 4 : 2, value);
}

static const struct {
    const char *key, *title;
} figures[] = {
    {"accuracy", "accuracy"}, {"auc", "AUC"}, {"log_loss", "log loss"},
    {"rmse", "RMSE"},         {"mae", "MAE"}, {"r2", "R2"},
};
#define FIGURES_A_TASK 3

static size_t first_figure(const json_t *metrics)
{
    return json_object_get(metrics, "rmse") ? FIGURES_A_TASK : 0;
}

static void add_figure(struct grid *grid, const json_t *metrics, const char *key)
{
    const json_t *value = json_object_get(metrics, key);
    grid_add(grid, "%s",
             json_is_number(value) ? format_figure(json_number_value(value)).text : "-");
}

void report_metrics(const char *rows_kind, const json_t *metrics)
{
    struct grid grid = GRID("lrr");
    grid_add(&grid, "On %s %s%srows", number_with_commas(json_get_count(metrics, "rows")).text,
             rows_kind, *rows_kind ? " " : "");
    grid_add(&grid, "model");
    grid_add(&grid, "naive guess");
    for (size_t i = first_figure(metrics), end = i + FIGURES_A_TASK; i < end; i++) {
        grid_add(&grid, "%s%s%s", rows_kind, *rows_kind ? " " : "", figures[i].title);
        add_figure(&grid, metrics, figures[i].key);
        add_figure(&grid, json_object_get(metrics, "naive"), figures[i].key);
    }
    grid_print(&grid, stdout);
}

static void report_candidates(const struct model *model, const json_t *candidates)
{
    size_t first = first_figure(json_object_get(model->training, "metrics"));
    struct grid grid = GRID("lrrrrl");
    grid_add_all(&grid,
                 (const char *[]){"Candidate", figures[first].title, figures[first + 1].title,
                                  figures[first + 2].title, "time", ""});
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *entry = json_array_get(candidates, i);
        const char *name = json_get_string(entry, "algorithm");
        const char *skipped = json_get_string(entry, "skipped");
        bool kept = strcmp(name, algorithm_names[model->architecture.algorithm]) == 0;
        grid_add(&grid, "%s", name);
        for (size_t j = first; j < first + FIGURES_A_TASK; j++)
            add_figure(&grid, json_object_get(entry, "metrics"), figures[j].key);
        grid_add(&grid, "%s",
                 *skipped ? "-" : format_duration(json_get_number(entry, "seconds")).text);
        grid_add(&grid, "%s%s",
                 kept       ? "kept"
                 : *skipped ? "skipped: "
                            : "",
                 text_shown(slice_of(skipped)).text);
    }
    grid_print(&grid, stdout);
    putchar('\n');
}

static void report_shape(const struct model *model)
{
    const struct architecture *a = &model->architecture;
    printf("  %s", algorithm_names[a->algorithm]);
    for (size_t i = 0; i < a->depth; i++)
        printf("%s%zu", i ? "," : " ", a->hidden[i]);
    struct number_text size = number_with_commas(model_parameter_count(model));
    if (model->forest)
        printf(": %s trees, %s nodes", number_with_commas(forest_tree_count(model->forest)).text,
               size.text);
    else
        printf(": %s weights", size.text);

    uint64_t steps = json_get_count(model->training, "steps");
    uint64_t kept = json_get_count(model->training, "kept_step");
    printf("; %s %s", number_with_commas(steps).text, model->forest ? "rounds" : "steps");
    if (model->network)
        printf(" (%.4g epochs)", json_get_number(model->training, "epochs"));
    const char *stopped = json_get_string(model->training, "stopped");
    if (strcmp(stopped, "complete") != 0)
        printf(", then %s", text_shown(slice_of(stopped)).text);
    if (kept != steps)
        printf("; kept the best, from %s", number_with_commas(kept).text);
    puts("\n");
}

void report_training(const struct model *model)
{
    const json_t *candidates = json_object_get(model->training, "candidates");
    if (candidates)
        report_candidates(model, candidates);
    report_shape(model);
    report_metrics(json_get_string(model->training, "measured_on"),
                   json_object_get(model->training, "metrics"));
}

void report_ledger(const json_t *json)
{
    if (!json)
        return;
    struct ledger ledger = ledger_from_json(json);
    printf("\n  Time: %s", format_duration(ledger.wall_seconds).text);
    const char *between = " (";
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        double percent = 100 * ledger.seconds[phase] / ledger.wall_seconds;
        if (percent >= 0.5) {
            printf("%s%s %.0f%%", between, phase_name(phase), percent);
            between = ", ";
        }
    }
    double seconds = ledger_step_seconds(&ledger);
    double network_seconds = seconds - ledger.seconds[PHASE_BOOSTING];
    printf("%s\n  Speed: %s rows/s", *between == ',' ? ")" : "",
           format_rate(ledger.counts[COUNTER_SAMPLES] / seconds).text);
    if (ledger.counts[COUNTER_FLOPS] > 0)
        printf(", %.3g GFLOP/s", ledger.counts[COUNTER_FLOPS] / network_seconds / 1e9);
    printf(" on %llu thread(s), in %.0f MB of memory\n",
           (unsigned long long)json_get_count(json, "threads"),
           (double)ledger.peak_memory_bytes / 1e6);
}

json_t *report_model_json(const struct model *model, const json_t *ledger)
{
    const struct schema *schema = &model->schema;
    json_t *columns = json_array();
    for (size_t i = 0; i < schema->column_count; i++)
        json_array_append_new(columns,
                              json_pack("{so ss}", "name", json_of_slice(schema->columns[i].name),
                                        "type", column_kind_name(schema->columns[i].kind)));
    json_t *json = json_pack(
        "{ss ss so so so so}", "algorithm", algorithm_names[model->architecture.algorithm], "task",
        task_name(schema->label.task), "target", json_of_slice(schema->label.name), "classes",
        vocabulary_to_json(&schema->label.classes), "columns", columns, "parameters",
        json_of_count(model_parameter_count(model)));
    json_object_update(json, model->training);
    if (ledger)
        json_object_set(json, "ledger", (json_t *)ledger);
    return json;
}
