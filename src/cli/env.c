#include "cli/command.h"
#include "cli/remote.h"
#include "platform/site/clients.h"

struct options {
    struct remote_options remote;
    bool unset;
};

static void print_lines(json_t *variables, bool unset)
{
    struct buf word = BUF_WITH_LIMIT(MIB);
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        buf_clear(&word);
        add_shell_word(&word, json_string_value(value));
        if (unset)
            printf("unset %s\n", name);
        else
            printf("export %s=%s\n", name, buf_string(&word));
    }
    buf_fini(&word);
}

static enum exit_status run(int argc, char **argv)
{
    struct options options = {0};
    struct operands operands;
    if (!command_parse(&env_command, argc, argv, &options, &operands))
        return EXIT_USAGE;

    struct err err;
    struct remote remote = {0};
    json_t *variables = json_object();
    if (options.unset) /* the names are the same for any server, and this one may have gone */
        clients_set_variables(&(struct client_setup){"http://localhost", "", "", ""}, "",
                              variables);
    bool ok = options.unset || (remote_open(&remote, &options.remote, &err) &&
                                remote_variables(&remote, variables, &err));
    clients_spare_own_tracking(variables);
    if (ok && options.remote.json && !options.unset)
        command_print_json(json_incref(variables));
    else if (ok)
        print_lines(variables, options.unset);
    json_decref(variables);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

static const struct flag flags[] = {
    {"unset", NULL, "Print the lines that remove the variables instead.", FLAG_SWITCH,
     offsetof(struct options, unset)},
    {0},
};

const struct command env_command = {
    .name = "env",
    .synopsis = "[--home DIR] [FLAGS]",
    .summary = "Print the variables that point Google's clients at the server",
    .description =
        "Prints `export` lines for a POSIX shell. They hold your token, so keep them out of\n"
        "logs. `trainyard exec` sets the same variables for one command.\n",
    .examples = "  eval \"$(trainyard env)\"\n"
                "  gcloud ai custom-jobs list --region us-central1\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", flags}, {"Server", remote_flags, offsetof(struct options, remote)}, {0}},
    .run = run,
};
