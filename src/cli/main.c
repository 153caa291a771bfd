#include <signal.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"

static const struct command *const commands[] = {
    &train_command, &predict_command, &evaluate_command, &inspect_command, &serve_command,
};

static void print_overview(FILE *out)
{
    fputs("Trainyard trains models on your own machine, and serves them.\n\n"
          "Usage: trainyard COMMAND [ARGUMENTS]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExample:\n"
          "  trainyard train customers.csv --target churned --out model\n"
          "  trainyard serve model --port 8080\n\n"
          "`trainyard COMMAND --help` describes a command; `trainyard --version` gives the "
          "version.\n",
          out);
}

static void print_help(const struct command *command)
{
    printf("Usage: trainyard %s %s\n\n%s", command->name, command->synopsis, command->description);
    flags_print_help(command->groups, stdout);
    printf("\nExamples:\n%s", command->examples);
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static const struct command *find_command(const char *name)
{
    struct nearest nearest = {.word = slice_of(name)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
        nearest_offer(&nearest, slice_of(commands[i]->name));
    }
    struct err err;
    err_format(&err, ERR_INVALID_ARGUMENT, "unknown command \"%s\"", name);
    nearest_suggest(&nearest, &err);
    log_error("%s", err.message);
    log_info("`trainyard --help` lists the commands.");
    return NULL;
}

static enum exit_status dispatch(int argc, char **argv)
{
    if (argc == 0) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0) {
        puts("trainyard " TRAINYARD_VERSION);
        return EXIT_DONE;
    }
    bool help = asks_for_help(argv[0]) || strcmp(argv[0], "help") == 0;
    if (help && argc == 1) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    const struct command *command = find_command(argv[help ? 1 : 0]);
    if (!command)
        return EXIT_USAGE;
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        help |= asks_for_help(argv[i]);
    if (!help)
        return command->run(argc - 1, argv + 1);
    print_help(command);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error that we can report */
    enum exit_status status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return (int)status;
    struct err err;
    err_format_errno(&err, "cannot write to standard output");
    return (int)command_failed(&err);
}
