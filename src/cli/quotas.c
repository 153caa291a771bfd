/* `trainyard quotas`. */
#include "cli/quotas.h"

#include "cli/grid.h"
#include "cli/remote.h"
#include "platform/control/quota.h"

static const struct command list_verb, set_verb, unset_verb;

static void print_quotas(const json_t *quotas)
{
    struct grid grid = GRID("lrrl");
    grid_add_all(&grid, (const char *[]){"QUOTA", "LIMIT", "IN USE", "FROM"});
    for (size_t i = 0; i < json_array_size(quotas); i++) {
        const json_t *quota = json_array_get(quotas, i), *limit = json_object_get(quota, "limit");
        grid_add(&grid, "%s", json_get_string(quota, "name"));
        if (json_is_number(limit))
            grid_add(&grid, "%.10g", json_number_value(limit));
        else
            grid_add(&grid, "unlimited");
        grid_add(&grid, "%.10g", json_get_number(quota, "use"));
        grid_add(&grid, "%s", json_is_true(json_object_get(quota, "isSet")) ? "admin" : "default");
    }
    grid_print(&grid, stdout);
}

/* Takes `changes`, which is NULL to change nothing. */
static enum exit_status ask(const struct remote_options *options, json_t *changes)
{
    struct err err;
    struct remote r;
    json_t *answer = NULL;
    if (remote_open(&r, options, &err))
        answer = remote_ask(&r, changes ? "PATCH" : "GET", json_incref(changes), &err,
                            "/trainyard/v1/projects/%s/quotas", remote_escape(&r, r.project));
    remote_close(&r);
    json_decref(changes);
    if (!answer)
        return command_failed(&err);
    if (options->json)
        command_print_json(json_incref(answer));
    else
        print_quotas(json_object_get(answer, "quotas"));
    json_decref(answer);
    return EXIT_DONE;
}

/* The server judges the limit, so what is no number goes as a word. */
static json_t *new_limit(const char *text)
{
    json_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json_is_number(number))
        return number;
    json_decref(number);
    return json_of_slice(slice_of(text));
}

static bool add_change(json_t *changes, const char *word, bool has_limit, struct err *err)
{
    const char *sign = has_limit ? strchr(word, '=') : word + strlen(word);
    struct quota_metric metric;
    if (!sign)
        return err_set(err, ERR_INVALID_ARGUMENT, "give each as QUOTA=LIMIT, such as cpus=16");
    if (!quota_find_metric(path_format("%.*s", (int)(sign - word), word).text, &metric, err))
        return false;
    json_object_set_new(changes, metric.name, has_limit ? new_limit(sign + 1) : json_null());
    return true;
}

static enum exit_status run(const struct command *verb, int argc, char **argv)
{
    struct remote_options options = {0};
    struct operands operands;
    if (!command_parse(verb, argc, argv, &options, &operands))
        return EXIT_USAGE;
    json_t *changes = operands.count ? json_object() : NULL;
    struct err err;
    for (size_t i = 0; i < operands.count; i++) {
        if (!add_change(changes, operands.items[i], verb == &set_verb, &err)) {
            json_decref(changes);
            return command_misused(verb, err.message);
        }
    }
    return ask(&options, changes);
}

static enum exit_status run_list(int argc, char **argv)
{
    return run(&list_verb, argc, argv);
}

static enum exit_status run_set(int argc, char **argv)
{
    return run(&set_verb, argc, argv);
}

static enum exit_status run_unset(int argc, char **argv)
{
    return run(&unset_verb, argc, argv);
}

static const struct flag_group server_alone[] = {{"Server", remote_flags}, {0}};

static const struct command list_verb = {
    .name = "quotas list",
    .synopsis = "[FLAGS]",
    .summary = "Show a project's limits, and what it uses now",
    .description = "Shows each quota's limit and use, and whether an admin has set it.\n",
    .examples = "  trainyard quotas list --project vision\n",
    .groups = server_alone,
    .run = run_list,
};

static const struct command set_verb = {
    .name = "quotas set",
    .synopsis = "QUOTA=LIMIT... [FLAGS]",
    .summary = "Give a project limits of its own",
    .description = "For the site's admins. A limit is a number, or `unlimited`. It holds at once\n"
                   "for what has yet to start, and stops nothing that runs.\n",
    .examples = "  trainyard quotas set cpus=32 memory_gib=128 NVIDIA_L4=2 --project vision\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_set,
};

static const struct command unset_verb = {
    .name = "quotas unset",
    .synopsis = "QUOTA... [FLAGS]",
    .summary = "Go back to the site's defaults",
    .description = "For the site's admins. The defaults are under `quotas` in config.yaml.\n",
    .examples = "  trainyard quotas unset cpus --project vision\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_unset,
};

const struct command quotas_command = {
    .name = "quotas",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Limit what each project may use at once",
    .description = "The quotas are cpus, memory_gib, jobs, replicas, predictions, and each\n"
                   "accelerator by Google's name.\n",
    .examples = "  trainyard quotas list\n"
                "  trainyard quotas set jobs=4 --project vision\n",
    .verbs = (const struct command *const[]){&list_verb, &set_verb, &unset_verb, NULL},
};
