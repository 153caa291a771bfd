#include "cli/run_chart.h"

#include "base/text.h"
#include "cli/chart.h"
#include "cli/command.h"
#include "cli/run_record.h"
#include "cli/series_client.h"

/* Each of these fills the "steps" and "values" of `line`. */

static void add_point(json_t *line, json_int_t step, json_t *value)
{
    json_array_append_new(json_object_get(line, "steps"), json_integer(step));
    json_array_append_new(json_object_get(line, "values"),
                          value ? json_incref(value) : json_integer(0));
}

static bool trace_run(struct run_client *c, const char *metric, json_t *line, struct err *err)
{
    struct path path =
        path_format("metrics/get-history-bulk-interval?run_ids=%s&metric_key=%s&max_results=%d",
                    json_get_string(line, "id"), remote_escape(c->remote, metric), CHART_POINTS);
    json_t *answer = run_client_ask(c, "GET", NULL, path.text, err), *point;
    size_t i;
    json_array_foreach(json_object_get(answer, "metrics"), i, point)
        add_point(line, json_integer_value(json_object_get(point, "step")),
                  json_object_get(point, "value"));
    json_decref(answer);
    return answer != NULL;
}

static bool trace_job(struct run_client *c, const json_t *record, const char *metric, json_t *line,
                      struct err *err)
{
    struct remote *r = c->remote;
    json_t *list = series_client_list(r, r->project, json_get_string(record, "job"), err);
    const json_t *series = list ? series_client_find(list, slice_of(metric), err) : NULL;
    json_t *points =
        series ? series_client_chart(r, r->project, series, INT64_MIN, INT64_MAX, err) : NULL;
    json_object_update_existing(line, points);
    json_decref(list);
    json_decref(points);
    return points != NULL;
}

static void trace_trial(const json_t *record, const char *metric, json_t *line)
{
    size_t i, j;
    json_t *measurement, *pair;
    json_array_foreach(json_object_get(record, "measurements"), i, measurement)
        json_array_foreach(json_object_get(measurement, "metrics"), j, pair)
            if (strcmp(json_get_string(pair, "metricId"), metric) == 0)
                add_point(line, strtoll(json_get_string(measurement, "stepCount"), NULL, 10),
                          json_object_get(pair, "value"));
}

static bool trace(struct run_client *c, const json_t *record, const char *metric, json_t *line,
                  struct err *err)
{
    if (run_record_is_tracked(record))
        return trace_run(c, metric, line, err);
    if (json_object_get(record, "job"))
        return trace_job(c, record, metric, line, err);
    trace_trial(record, metric, line);
    return true;
}

/* A plot has room for a few lines, so more go into further plots. */
static void draw(struct run_client *c, const json_t *lines, const char *metric)
{
    for (size_t first = 0; first < json_array_size(lines); first += CHART_MAX_LINES) {
        struct chart_line plotted[CHART_MAX_LINES];
        size_t count = MIN(json_array_size(lines) - first, CHART_MAX_LINES);
        for (size_t i = 0; i < count; i++) {
            const json_t *line = json_array_get(lines, first + i);
            struct path name = path_format("%.60s (%.*s)", json_get_string(line, "name"),
                                           run_record_id_width(line), json_get_string(line, "id"));
            plotted[i] =
                (struct chart_line){arena_copy(&c->remote->arena, slice_of(name.text)).data, line};
        }
        printf("%s%s\n", first ? "\n" : "", text_shown(slice_of(metric)).text);
        chart_print(plotted, count);
    }
}

bool run_chart_print(struct run_client *c, const char *metric, bool as_json, struct err *err)
{
    json_t *lines = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(c->records); i++) {
        const json_t *record = json_array_get(c->records, i);
        json_t *line = json_pack("{ss ss ss s[] s[]}", "id", json_get_string(record, "id"), "name",
                                 json_get_string(record, "name"), "source",
                                 json_get_string(record, "source"), "steps", "values");
        json_array_append_new(lines, line);
        ok = trace(c, record, metric, line, err);
    }
    if (ok && as_json)
        command_print_json(json_pack("{ss sO}", "metric", metric, "runs", lines));
    else if (ok)
        draw(c, lines, metric);
    json_decref(lines);
    return ok;
}
