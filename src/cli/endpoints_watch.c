/* The verbs of `trainyard endpoints` that show what has happened: logs, timeline and requests. */
#include <poll.h>

#include "base/log.h"
#include "base/timestamp.h"
#include "cli/endpoint_report.h"
#include "cli/endpoint_verb.h"
#include "cli/log_view.h"
#include "platform/control/serving/request_log.h"

#define FOLLOW_MS 300
#define DEFAULT_REQUESTS 20

/* The id that the second operand stands for, or "" for all. One that has gone is known by its id.
 */
static const char *chosen_model(const struct endpoint_call *c, struct err *err)
{
    const char *word = endpoint_call_operand(c, 1);
    const json_t *d = word ? deployments_pick(c->deployments, word, err) : NULL;
    if (d || !word)
        return json_get_string(d, "id");
    return *word && !word[strspn(word, "0123456789")] ? word : NULL;
}

/* Replicas outlive a restart of the server, so a follower does too. */
static bool follow(const struct log_query *query, struct err *err)
{
    while (!ferror(stdout)) {
        poll(NULL, 0, FOLLOW_MS);
        if (!log_query_show(query, err) && err->code != ERR_UNAVAILABLE)
            return false;
    }
    return true;
}

static bool logs(const struct endpoint_call *c, struct err *err)
{
    const struct endpoint_options *o = c->options;
    const char *model = chosen_model(c, err);
    if (!model)
        return false;
    if (o->follow && o->remote.json)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "--follow never ends, so it cannot go with --json");
    struct buf filter = BUF_WITH_LIMIT(MIB);
    buf_printf(&filter, "resource.labels.endpoint_id=\"%s\" AND resource.labels.location=\"%s\"",
               resource_id(c->endpoint), resource_region(c->remote, c->endpoint));
    if (*model)
        buf_printf(&filter, " AND labels.deployed_model_id=\"%s\"", model);
    struct log_view view = {stdout, o->filter, o->tail, .timestamps = o->timestamps,
                            .collected = o->remote.json ? json_array() : NULL};
    struct log_query query = {c->remote, &view, resource_project(c->remote, c->endpoint),
                              buf_string(&filter), .has_replicas = true};
    bool ok = log_query_show(&query, err) && (!o->follow || follow(&query, err));
    if (ok && view.collected)
        command_print_json(json_pack("{sO}", "entries", view.collected));
    json_decref(view.collected);
    buf_fini(&filter);
    return ok;
}

static bool timeline(const struct endpoint_call *c, struct err *err)
{
    const struct endpoint_options *o = c->options;
    const char *model = chosen_model(c, err), *since = o->since ? o->since : "24h";
    json_t *found =
        model ? remote_ask(c->remote, "GET", NULL, err,
                           "/trainyard/v1/%s/timeline?deployedModelId=%s&since=%s&stepSeconds=%zu",
                           json_get_string(c->endpoint, "name"), model,
                           remote_escape(c->remote, since), o->step_seconds)
              : NULL;
    if (!found)
        return false;
    if (o->remote.json)
        command_print_json(json_incref(found));
    else if (json_array_size(json_object_get(found, "events")) ||
             json_array_size(json_object_get(found, "intervals")))
        endpoint_report_timeline(found);
    else
        log_info("Nothing has happened in that time; --since 30d looks further back.");
    json_decref(found);
    return true;
}

static bool set_sampling(const struct endpoint_call *c, struct err *err)
{
    double rate = c->options->sample;
    json_t *updated = endpoint_client_update(
        c->remote, c->endpoint, "predictRequestResponseLoggingConfig",
        json_pack("{sb sf}", "enabled", rate > 0, "samplingRate", rate), err);
    if (updated && c->options->remote.json)
        command_print_json(json_incref(updated));
    else if (updated)
        log_info("From now on, %g%% of requests are kept", 100 * rate);
    json_decref(updated);
    return updated != NULL;
}

/* All past ASCII is escaped, since a caller's text must not steer a terminal. */
static void print_requests(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_dumpf(json_array_get(entries, i), stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
        putchar('\n');
    }
}

/* `collected` takes them instead of standard output, unless it is NULL. */
static bool fetch_requests(const struct endpoint_call *c, const char *model, json_t *collected,
                           uint64_t *after, struct err *err)
{
    const struct endpoint_options *o = c->options;
    size_t last = o->tail ? o->tail : o->since ? 0 : DEFAULT_REQUESTS;
    for (bool has_more = true; has_more && !ferror(stdout);) {
        json_t *page =
            remote_ask(c->remote, "GET", NULL, err,
                       "/trainyard/v1/%s/"
                       "requests?deployedModelId=%s&since=%s&leastStatus=%d&after=%llu&last=%zu",
                       json_get_string(c->endpoint, "name"), model,
                       remote_escape(c->remote, o->since ? o->since : ""), o->only_errors ? 400 : 0,
                       (unsigned long long)*after, *after ? 0 : last);
        if (!page)
            return false;
        json_t *entries = json_object_get(page, "requests");
        if (collected)
            json_array_extend(collected, entries);
        else
            print_requests(entries);
        if (json_array_size(entries))
            *after =
                json_get_count(json_array_get(entries, json_array_size(entries) - 1), "position");
        has_more = json_is_true(json_object_get(page, "hasMore"));
        json_decref(page);
    }
    return true;
}

static bool requests(const struct endpoint_call *c, struct err *err)
{
    if (c->options->sample >= 0)
        return set_sampling(c, err);
    const char *model = chosen_model(c, err);
    json_t *collected = c->options->remote.json ? json_array() : NULL;
    uint64_t after = 0;
    bool ok = model && fetch_requests(c, model, collected, &after, err);
    if (ok && collected)
        command_print_json(json_pack("{sO}", "requests", collected));
    if (ok && after == 0)
        log_info(
            request_log_rate(c->endpoint) > 0
                ? "No such request has been kept yet."
                : "This endpoint keeps no requests; --sample 0.1 keeps one in ten from now on.");
    json_decref(collected);
    return ok;
}

static enum exit_status run_logs(int argc, char **argv)
{
    return endpoint_verb_run_on_one(&endpoints_logs_verb, logs, argc, argv);
}

static enum exit_status run_timeline(int argc, char **argv)
{
    return endpoint_verb_run_on_one(&endpoints_timeline_verb, timeline, argc, argv);
}

static enum exit_status run_requests(int argc, char **argv)
{
    return endpoint_verb_run_on_one(&endpoints_requests_verb, requests, argc, argv);
}

static bool parse_step(void *field, const char *text, struct err *err)
{
    double seconds;
    if (!duration_parse(slice_of(text), &seconds) || seconds < 1 || seconds > 1e9)
        return err_set(err, ERR_INVALID_ARGUMENT, "give a time like 10s, 5m or 1h");
    *(size_t *)field = (size_t)seconds;
    return true;
}

static const struct flag logs_flags[] = {
    {"follow", NULL, "Go on until Ctrl-C.", FLAG_SWITCH, ENDPOINT_OPTION(follow)},
    {"tail", "N", "Start with only the last N lines.", FLAG_SIZE, ENDPOINT_OPTION(tail), 1, 1e6},
    {"filter", "TEXT", "Such as severity>=WARNING.", FLAG_TEXT, ENDPOINT_OPTION(filter)},
    {"timestamps", NULL, "Show each line's time and severity.", FLAG_SWITCH,
     ENDPOINT_OPTION(timestamps)},
    {0},
};

static const struct flag timeline_flags[] = {
    {"since", "TIME", "Such as 20m, 7d or 2030-01-31T09:00:00Z. 24h by default.", FLAG_TEXT,
     ENDPOINT_OPTION(since)},
    {"step", "TIME", "Of traffic in each line, from 10s up. By default it fills a screen.",
     FLAG_CUSTOM, ENDPOINT_OPTION(step_seconds), .parse = parse_step},
    {0},
};

static const struct flag requests_flags[] = {
    {"sample", "FRACTION", "Print nothing, but keep this share from now on. 0 stops it.",
     FLAG_NUMBER, ENDPOINT_OPTION(sample), 0, 1},
    {"tail", "N", "Only the last N. 20 by default, unless --since is given.", FLAG_SIZE,
     ENDPOINT_OPTION(tail), 1, 1e9},
    {"since", "TIME", "Such as 20m, 30d or 2030-01-31T09:00:00Z.", FLAG_TEXT,
     ENDPOINT_OPTION(since)},
    {"errors", NULL, "Only those with a status of 400 or more.", FLAG_SWITCH,
     ENDPOINT_OPTION(only_errors)},
    {0},
};

const struct command endpoints_logs_verb = {
    .name = "endpoints logs",
    .synopsis = "ENDPOINT [DEPLOYED] [--follow] [FLAGS]",
    .summary = "Print what its replicas have written",
    .description =
        "Prints the log of all its models, also of those that could not load, or of one.\n",
    .examples = "  trainyard endpoints logs churn --tail 20 --follow\n",
    .groups = ENDPOINT_FLAGS({"Flags", logs_flags}),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_logs,
};

const struct command endpoints_timeline_verb = {
    .name = "endpoints timeline",
    .synopsis = "ENDPOINT [DEPLOYED] [FLAGS]",
    .summary = "Show latency, errors and scaling over time",
    .description = "Shows each model's requests, errors and latency, between the deploys, splits\n"
                   "and changes of scale that explain them. --json adds the histograms.\n",
    .examples = "  trainyard endpoints timeline churn --since 1h --step 5m\n",
    .groups = ENDPOINT_FLAGS({"Flags", timeline_flags}),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_timeline,
};

const struct command endpoints_requests_verb = {
    .name = "endpoints requests",
    .synopsis = "ENDPOINT [DEPLOYED] [FLAGS]",
    .summary = "Keep samples of requests, and print them",
    .description =
        "Prints sampled requests with their answers as JSON Lines, oldest first. None is\n"
        "kept until --sample asks for that.\n",
    .examples = "  trainyard endpoints requests churn --sample 0.1\n"
                "  trainyard endpoints requests churn --since 1h --errors\n",
    .groups = ENDPOINT_FLAGS({"Flags", requests_flags}),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_requests,
};
