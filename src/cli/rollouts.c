/* The verbs for rollouts that have begun. */
#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "cli/endpoint_client.h"
#include "cli/rollout.h"
#include "cli/rollout_report.h"

#define POLL_MS 200
#define OUTAGE_SECONDS 120.0
#define REMINDER_SECONDS 30.0 /* between two reports of why it waits */

struct options {
    struct remote_options remote;
    bool watch;
};

static json_t *ask_again(struct remote *r, const json_t *rollout, struct err *err)
{
    double limit = clock_seconds() + OUTAGE_SECONDS;
    for (bool has_warned = false;; has_warned = true) {
        poll(NULL, 0, POLL_MS);
        if (!stop_check(err))
            return NULL;
        json_t *now =
            remote_ask(r, "GET", NULL, err, "/trainyard/v1/%s/rollouts/%.0f",
                       json_get_string(rollout, "endpoint"), json_get_number(rollout, "number"));
        if (now || err->code != ERR_UNAVAILABLE || clock_seconds() > limit)
            return now;
        if (!has_warned)
            log_warning("%s; waiting for it to come back", err->message);
    }
}

json_t *rollout_follow(struct remote *r, json_t *rollout, struct err *err)
{
    struct rollout_progress told = {""};
    double quiet_until = 0;
    while (rollout && !json_object_get(rollout, "endTime")) {
        struct rollout_progress progress = rollout_report_progress(rollout);
        const char *reason = json_get_string(rollout, "reason");
        if (strcmp(progress.text, told.text) != 0)
            log_info("%s", (told = progress).text);
        if (*reason && !json_object_get(rollout, "outcome") && clock_seconds() >= quiet_until) {
            log_info("Waiting: %.*s", (int)strcspn(reason, "\n"), reason);
            quiet_until = clock_seconds() + REMINDER_SECONDS;
        }
        json_t *now = ask_again(r, rollout, err);
        json_decref(rollout);
        rollout = now;
    }
    return rollout;
}

enum exit_status rollout_finish(json_t *rollout, bool as_json, const char *hoped)
{
    const char *outcome = json_get_string(rollout, "outcome");
    bool has_failed = hoped && *outcome && strcmp(outcome, hoped) != 0;
    if (as_json)
        command_print_json(json_incref(rollout));
    else
        rollout_report_one(rollout);
    json_decref(rollout);
    return has_failed ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status print_list(json_t *answer, bool as_json)
{
    const json_t *rollouts = json_object_get(answer, "rollouts");
    if (as_json)
        command_print_json(json_incref(answer));
    else if (json_array_size(rollouts))
        rollout_report_list(rollouts);
    else
        log_info("The endpoint has had no rollout");
    json_decref(answer);
    return EXIT_DONE;
}

/* `action` is NULL for a verb that only looks. */
static enum exit_status run_verb(const struct command *command, const char *action, int argc,
                                 char **argv)
{
    struct options o = {0};
    struct operands operands;
    if (!command_parse(command, argc, argv, &o, &operands))
        return EXIT_USAGE;
    const char *which = operands.count > 1  ? operands.items[1]
                        : action || o.watch ? "latest"
                                            : NULL;

    struct err err;
    struct remote r;
    json_t *endpoint = NULL, *answer = NULL;
    if (remote_open(&r, &o.remote, &err) &&
        (endpoint = endpoint_client_get(&r, operands.items[0], &err)))
        answer = remote_ask(&r, action ? "POST" : "GET", action ? json_object() : NULL, &err,
                            "/trainyard/v1/%s/rollouts%s%s%s", json_get_string(endpoint, "name"),
                            which ? "/" : "", which ? remote_escape(&r, which) : "",
                            action ? action : "");
    if (answer && (action || o.watch))
        answer = rollout_follow(&r, answer, &err);
    json_decref(endpoint);
    remote_close(&r);
    if (!answer)
        return command_failed(&err);
    return which ? rollout_finish(answer, o.remote.json, o.watch ? "promoted" : NULL)
                 : print_list(answer, o.remote.json);
}

static enum exit_status run_rollouts(int argc, char **argv)
{
    return run_verb(&rollouts_verb, NULL, argc, argv);
}

static enum exit_status run_promote(int argc, char **argv)
{
    return run_verb(&promote_verb, ":promote", argc, argv);
}

static enum exit_status run_abort(int argc, char **argv)
{
    return run_verb(&abort_verb, ":abort", argc, argv);
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag rollouts_flags[] = {
    {"watch", NULL, "Wait for its end, and exit with 0 only if it was promoted.", FLAG_SWITCH,
     OPTION(watch)},
    {0},
};

static const struct flag_group server_alone[] = {{"Server", remote_flags, OPTION(remote)}, {0}};

const struct command rollouts_verb = {
    .name = "endpoints rollouts",
    .synopsis = "ENDPOINT [NUMBER|latest] [FLAGS]",
    .summary = "List an endpoint's rollouts, or show one",
    .description =
        "Lists the rollouts, newest first. For one of them it gives the figures of each\n"
        "check, and the reason for its verdict.\n",
    .examples = "  trainyard endpoints rollouts churn\n"
                "  trainyard endpoints rollouts churn latest\n"
                "  trainyard endpoints rollouts churn --watch\n",
    .groups = (const struct flag_group[]){{"Flags", rollouts_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 1,
    .most_operands = 2,
    .run = run_rollouts,
};

const struct command promote_verb = {
    .name = "endpoints promote",
    .synopsis = "ENDPOINT [FLAGS]",
    .summary = "End a rollout now, in favour of the new version",
    .description = "Gives the new version the old one's traffic, and undeploys the old one.\n",
    .examples = "  trainyard endpoints promote churn\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_promote,
};

const struct command abort_verb = {
    .name = "endpoints abort",
    .synopsis = "ENDPOINT [FLAGS]",
    .summary = "End a rollout now, in favour of the old version",
    .description = "Gives the old version its traffic back, and undeploys the new one.\n",
    .examples = "  trainyard endpoints abort churn\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_abort,
};
