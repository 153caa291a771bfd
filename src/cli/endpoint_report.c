#include "cli/endpoint_report.h"

#include "base/log.h"
#include "base/number.h"
#include "cli/facts.h"
#include "cli/resource_client.h"
#include "platform/control/serving/deployed_model.h"
#include "platform/control/serving/environment.h"
#include "platform/control/serving/request_log.h"
#include "platform/control/serving/traffic_split.h"

#define TEXT BUF_WITH_LIMIT(16 * MIB)
#define LINE_BYTES 76

static unsigned percent_of(const json_t *endpoint, const json_t *model)
{
    return split_percent(json_object_get(endpoint, "trafficSplit"), json_get_string(model, "id"));
}

void endpoint_report_list(const json_t *endpoints)
{
    struct grid grid = GRID("llrll");
    struct buf serves = TEXT;
    grid_add_all(&grid, (const char *[]){"ID", "CREATED", "REPLICAS", "SERVES", "NAME"});
    json_t *endpoint, *model;
    size_t i, j;
    json_array_foreach(endpoints, i, endpoint) {
        uint64_t replicas = 0;
        buf_clear(&serves);
        json_array_foreach(json_object_get(endpoint, "deployedModels"), j, model) {
            replicas += json_get_count(json_object_get(model, "status"), "availableReplicaCount");
            buf_printf(&serves, "%s%s@%s %u%%", j ? ", " : "",
                       path_name(json_get_string(model, "model")),
                       json_get_string(model, "modelVersionId"), percent_of(endpoint, model));
        }
        struct brief created = facts_local_time(endpoint, "createTime");
        grid_add_all(&grid, (const char *[]){resource_id(endpoint), created.text,
                                             number_with_commas(replicas).text,
                                             serves.size ? buf_string(&serves) : "nothing",
                                             json_get_string(endpoint, "displayName")});
    }
    buf_fini(&serves);
    grid_print(&grid, stdout);
}

/* The words for the differences, in lines that each end after a package. */
static void add_differences(struct buf *out, const json_t *differences)
{
    size_t line = out->size, gap = 0;
    environment_describe(differences, out);
    for (size_t i = line + 1; i < out->size; i++) {
        if (out->data[i] == ' ' && (out->data[i - 1] == ',' || out->data[i - 1] == '.'))
            gap = i;
        if (gap > line && (i - line > LINE_BYTES || out->data[gap - 1] == '.'))
            out->data[line = gap] = '\n';
    }
}

void endpoint_warn_of_packages(const json_t *deployment)
{
    struct buf text = TEXT;
    add_differences(&text, json_object_get(deployment, "differences"));
    if (text.size)
        log_warning("the packages that serve %s are not those that trained it",
                    path_name(json_get_string(deployment, "version")));
    for (struct slice rest = buf_slice(&text); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n');
        log_info("  %.*s", (int)line.size, line.data);
    }
    buf_fini(&text);
}

static void describe_scale(struct buf *out, const json_t *deployment)
{
    struct deployment d = {.deployed_model = json_object_get(deployment, "deployedModel"),
                           .options = json_object_get(deployment, "options")};
    deployed_model_read(&d);
    if (d.min_replicas != d.max_replicas)
        buf_printf(out, "%u to ", d.min_replicas);
    buf_printf(out, "%u x %s", d.max_replicas, d.machine_type);
    if (json_object_get(d.machine_spec, "acceleratorType"))
        buf_printf(out, " with %g %s", MAX(json_get_number(d.machine_spec, "acceleratorCount"), 1),
                   json_get_string(d.machine_spec, "acceleratorType"));
    if (d.max_replicas > MAX(d.min_replicas, 1))
        buf_printf(out, ", aiming at %u%% CPU", d.cpu_percent);
    if (d.min_replicas == 0)
        buf_printf(out, ", and none after %g s idle", d.idle_seconds);
}

static void describe_options(struct buf *out, const json_t *deployment)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(deployment, "options"), name, value)
        if (json_is_array(value))
            buf_printf(out, "%s: %zu requests\n", name, json_array_size(value));
        else if (json_is_string(value))
            buf_printf(out, "%s=%s\n", name, json_string_value(value));
        else
            buf_printf(out, "%s=%lld\n", name, json_integer_value(value));
}

static void describe_replicas(struct buf *out, const json_t *deployment)
{
    json_t *replica;
    size_t i;
    json_array_foreach(json_object_get(deployment, "replicas"), i, replica) {
        const char *detail = json_get_string(replica, "detail");
        buf_printf(out, "%s %s, made %s%s%s\n", json_get_string(replica, "id"),
                   json_get_string(replica, "state"), facts_local_time(replica, "createTime").text,
                   *detail ? ": " : "", detail);
    }
}

static void describe_packages(struct buf *out, const json_t *deployment)
{
    const json_t *differences = json_object_get(deployment, "differences");
    if (differences && json_array_size(differences) == 0)
        buf_printf(out, "As in training");
    add_differences(out, differences);
}

static void add_deployment(struct grid *grid, const json_t *endpoint, const json_t *deployment)
{
    static const struct {
        const char *title;
        void (*describe)(struct buf *out, const json_t *deployment);
    } parts[] = {{"  Scale", describe_scale},
                 {"  Options", describe_options},
                 {"  Replicas", describe_replicas},
                 {"  Packages", describe_packages}};
    grid_add(grid, "Model");
    grid_add(grid, "%s as %s, %s%s, with %u%% of the traffic",
             path_name(json_get_string(deployment, "version")), json_get_string(deployment, "id"),
             json_get_string(deployment, "phase"),
             json_is_true(json_object_get(deployment, "isChanging")) ? " and changing" : "",
             percent_of(endpoint, deployment));
    facts_add(grid, "  Deployed by", json_get_string(deployment, "submitter"));
    facts_add(grid, "  Acts as",
              json_get_string(json_object_get(deployment, "deployedModel"), "serviceAccount"));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct buf text = TEXT;
        parts[i].describe(&text, deployment);
        facts_add(grid, parts[i].title, buf_string(&text));
        buf_fini(&text);
    }
}

void endpoint_report_deployment(const json_t *endpoint, const json_t *deployment)
{
    struct grid grid = GRID("ll");
    add_deployment(&grid, endpoint, deployment);
    grid_print(&grid, stdout);
}

void endpoint_report_one(const char *server_url, const json_t *endpoint, const json_t *deployments)
{
    const char *name = json_get_string(endpoint, "name");
    struct grid grid = GRID("ll");
    facts_add(&grid, "Endpoint", json_get_string(endpoint, "displayName"));
    facts_add(&grid, "Name", name);
    facts_add(&grid, "URL", path_format("%s/v1/%s:predict", server_url, name).text);
    facts_add(&grid, "Description", json_get_string(endpoint, "description"));
    facts_add(&grid, "Created", facts_local_time(endpoint, "createTime").text);
    facts_add_pairs(&grid, "Labels", json_object_get(endpoint, "labels"), "=");
    if (request_log_rate(endpoint) > 0)
        facts_add(&grid, "Keeps",
                  path_format("%g%% of requests", 100 * request_log_rate(endpoint)).text);
    for (size_t i = 0; i < json_array_size(deployments); i++)
        add_deployment(&grid, endpoint, json_array_get(deployments, i));
    grid_print(&grid, stdout);
}

static struct brief brief_seconds(const json_t *latency, const char *name)
{
    struct brief out;
    double seconds = json_get_number(latency, name);
    snprintf(out.text, sizeof out.text, "%.24s %s",
             number_format(seconds < 1 ? 1000 * seconds : seconds, 3).text,
             seconds < 1 ? "ms" : "s");
    return out;
}

static void describe_traffic(struct buf *out, const json_t *tally)
{
    static const char *const troubles[][2] = {{"failed", "failed"},
                                              {"badRequests", "bad"},
                                              {"turnedAway", "turned away"},
                                              {"retried", "retried"}};
    static const char *const percentiles[] = {"p50", "p90", "p99"};
    uint64_t requests = json_get_count(tally, "requests");
    const json_t *latency = json_object_get(tally, "latency");
    buf_printf(out, "%s request%s", number_with_commas(requests).text, requests == 1 ? "" : "s");
    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (json_get_count(tally, troubles[i][0]))
            buf_printf(out, ", %s %s",
                       number_with_commas(json_get_count(tally, troubles[i][0])).text,
                       troubles[i][1]);
    for (size_t i = 0; latency && i < COUNT_OF(percentiles); i++)
        buf_printf(out, "%s%s %s", i ? ", " : "; ", percentiles[i],
                   brief_seconds(latency, percentiles[i]).text);
}

/* An entry is an event, an interval or a total. Of an event it shows the first line. */
static void add_entry(struct grid *grid, const json_t *entry, const char *when, const char *kind)
{
    struct buf text = TEXT;
    struct slice message = json_slice(json_object_get(entry, "message"));
    if (message.size)
        buf_add(&text, slice_take_until(&message, '\n'));
    else
        describe_traffic(&text, entry);
    grid_add_all(grid, (const char *[]){when, json_get_string(entry, "deployedModelId"), kind,
                                        buf_string(&text)});
    buf_fini(&text);
}

/* An interval stands at its end, after the events that fall in it. */
void endpoint_report_timeline(const json_t *timeline)
{
    const json_t *events = json_object_get(timeline, "events");
    const json_t *intervals = json_object_get(timeline, "intervals");
    const json_t *totals = json_object_get(timeline, "totals");
    struct path span =
        path_format("last %llu s", (unsigned long long)json_get_count(timeline, "stepSeconds"));
    struct grid grid = GRID("llll");
    grid_add_all(&grid, (const char *[]){"TIME", "MODEL", "WHAT", ""});
    for (size_t e = 0, i = 0; e < json_array_size(events) || i < json_array_size(intervals);) {
        const json_t *event = json_array_get(events, e), *interval = json_array_get(intervals, i);
        if (event && (!interval || strcmp(json_get_string(event, "time"),
                                          json_get_string(interval, "endTime")) < 0)) {
            add_entry(&grid, event, facts_local_time(event, "time").text,
                      json_get_string(event, "kind"));
            e++;
        } else {
            add_entry(&grid, interval, facts_local_time(interval, "endTime").text, span.text);
            i++;
        }
    }
    for (size_t i = 0; i < json_array_size(totals); i++)
        add_entry(&grid, json_array_get(totals, i), "", "in all");
    grid_print(&grid, stdout);
}
