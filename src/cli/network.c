/* `trainyard network`. */
#include "base/log.h"
#include "cli/remote.h"
#include "cli/secrets.h"

static const struct command show_verb, isolate_verb, open_verb;

static void report(const struct command *verb, const json_t *network)
{
    bool is_isolated = json_is_true(json_object_get(network, "isolated"));
    if (verb == &show_verb)
        puts(is_isolated ? "isolated" : "open");
    else
        log_info("Jobs and replicas of the project %s that start from now on reach %s",
                 json_get_string(network, "project"),
                 is_isolated ? "only this server" : "the network");
    if (is_isolated && !json_is_true(json_object_get(network, "enforceable")))
        log_warning("this server cannot isolate jobs, so it refuses the project's; `trainyard "
                    "doctor` says why");
}

static enum exit_status run(const struct command *verb, int argc, char **argv)
{
    struct remote_options options = {0};
    struct operands operands;
    if (!command_parse(verb, argc, argv, &options, &operands))
        return EXIT_USAGE;
    struct err err;
    struct remote r;
    json_t *network = NULL;
    bool shows = verb == &show_verb;
    if (remote_open(&r, &options, &err))
        network =
            remote_ask(&r, shows ? "GET" : "PUT",
                       shows ? NULL : json_pack("{sb}", "isolated", verb == &isolate_verb), &err,
                       "/trainyard/v1/projects/%s/network", remote_escape(&r, r.project));
    remote_close(&r);
    if (!network)
        return command_failed(&err);
    if (options.json)
        command_print_json(json_incref(network));
    else
        report(verb, network);
    json_decref(network);
    return EXIT_DONE;
}

static enum exit_status run_show(int argc, char **argv)
{
    return run(&show_verb, argc, argv);
}

static enum exit_status run_isolate(int argc, char **argv)
{
    return run(&isolate_verb, argc, argv);
}

static enum exit_status run_open(int argc, char **argv)
{
    return run(&open_verb, argc, argv);
}

static const struct flag_group server_alone[] = {{"Server", remote_flags}, {0}};

static const struct command show_verb = {
    .name = "network show",
    .synopsis = "[FLAGS]",
    .summary = "Say whether the project is isolated",
    .description = "Prints \"isolated\" or \"open\".\n",
    .examples = "  trainyard network show --project clinical\n",
    .groups = server_alone,
    .run = run_show,
};

static const struct command isolate_verb = {
    .name = "network isolate",
    .synopsis = "[FLAGS]",
    .summary = "Cut the project's jobs off from all but this server",
    .description =
        "Each job that starts from now on gets a network of its own, in which its replicas\n"
        "reach each other and this server. Running jobs keep the network that they have.\n",
    .examples = "  trainyard network isolate --project clinical\n",
    .groups = server_alone,
    .run = run_isolate,
};

static const struct command open_verb = {
    .name = "network open",
    .synopsis = "[FLAGS]",
    .summary = "Let the project's jobs use the network again",
    .description = "Jobs that start from now on share the machine's network, as is the default.\n",
    .examples = "  trainyard network open --project clinical\n",
    .groups = server_alone,
    .run = run_open,
};

const struct command network_command = {
    .name = "network",
    .synopsis = "VERB [FLAGS]",
    .summary = "Isolate a project's jobs from the network",
    .description = "Only the admins of the project or of the site may change this.\n",
    .examples = "  trainyard network isolate --project clinical\n",
    .verbs = (const struct command *const[]){&show_verb, &isolate_verb, &open_verb, NULL},
};
