/* `trainyard models`: the command lines of its verbs. */
#include "cli/batch_predict.h"
#include "cli/model_verbs.h"

static const struct command list_verb, describe_verb, versions_verb, evaluations_verb, alias_verb,
    label_verb, export_verb, verify_verb, delete_verb;

static bool perform(model_verb *verb, const struct model_options *options,
                    const struct operands *operands, struct err *err)
{
    struct remote remote;
    struct model_errand e = {&remote, options, operands->count > 1 ? operands->items[1] : NULL};
    const char *word = operands->count ? operands->items[0] : NULL;
    bool ok = remote_open(&remote, &options->remote, err) &&
              (!word || (e.model = model_client_get(&remote, word, err)));
    struct path name = path_format("%s@%s", json_get_string(e.model, "name"),
                                   json_get_string(e.model, "versionId"));
    e.name = name.text;
    e.names_version = word && model_word_has_version(word, e.model);
    ok = ok && verb(&e, err);
    json_decref(e.model);
    remote_close(&remote);
    return ok;
}

static enum exit_status run_verb(const struct command *command, model_verb *verb, int argc,
                                 char **argv)
{
    struct model_options options = {.region = EVERY_REGION, .limit = 50};
    struct operands operands;
    if (!command_parse(command, argc, argv, &options, &operands))
        return EXIT_USAGE;
    if (operands.count < command->most_operands && !options.remove)
        return command_misused(command, "say what to add, or what to --remove");
    struct err err;
    return perform(verb, &options, &operands, &err) ? EXIT_DONE : command_failed(&err);
}

static enum exit_status run_list(int argc, char **argv)
{
    return run_verb(&list_verb, models_list, argc, argv);
}

static enum exit_status run_describe(int argc, char **argv)
{
    return run_verb(&describe_verb, models_describe, argc, argv);
}

static enum exit_status run_versions(int argc, char **argv)
{
    return run_verb(&versions_verb, models_versions, argc, argv);
}

static enum exit_status run_evaluations(int argc, char **argv)
{
    return run_verb(&evaluations_verb, models_evaluations, argc, argv);
}

static enum exit_status run_alias(int argc, char **argv)
{
    return run_verb(&alias_verb, models_alias, argc, argv);
}

static enum exit_status run_label(int argc, char **argv)
{
    return run_verb(&label_verb, models_label, argc, argv);
}

static enum exit_status run_export(int argc, char **argv)
{
    return run_verb(&export_verb, models_export, argc, argv);
}

static enum exit_status run_verify(int argc, char **argv)
{
    return run_verb(&verify_verb, models_verify, argc, argv);
}

static enum exit_status run_delete(int argc, char **argv)
{
    return run_verb(&delete_verb, models_delete, argc, argv);
}

#define OPTION(field) offsetof(struct model_options, field)
#define GROUPS(flags)                                                                              \
    ((const struct flag_group[]){{"Flags", flags}, {"Server", remote_flags, OPTION(remote)}, {0}})

static const struct flag list_flags[] = {
    {"filter", "TEXT", "Such as labels.team=risk.", FLAG_TEXT, OPTION(filter)},
    {"region", "NAME", "By default, every region.", FLAG_TEXT, OPTION(region)},
    {"limit", "N", "50 by default.", FLAG_SIZE, OPTION(limit), 1, 1e9},
    {0},
};

static const struct flag choice_flags[] = {
    {"filter", "TEXT", "As for any list of the API.", FLAG_TEXT, OPTION(filter)},
    {"limit", "N", "50 by default.", FLAG_SIZE, OPTION(limit), 1, 1e9},
    {0},
};

static const struct flag remove_flags[] = {
    {"remove", "A,B", "Take these away.", FLAG_TEXT, OPTION(remove)},
    {0},
};

static const struct flag delete_flags[] = {
    {"all", NULL, "Delete a model even though it has several versions.", FLAG_SWITCH,
     OPTION(deletes_all)},
    {0},
};

static const struct flag_group server_alone[] = {{"Server", remote_flags, OPTION(remote)}, {0}};

static const struct command list_verb = {
    .name = "models list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's models",
    .description = "Lists the project's models, newest first, each with its default version.\n",
    .examples = "  trainyard models list --filter labels.team=risk\n",
    .groups = GROUPS(list_flags),
    .run = run_list,
};

static const struct command describe_verb = {
    .name = "models describe",
    .synopsis = "MODEL[@VERSION] [FLAGS]",
    .summary = "Show a version, its files and where it came from",
    .description =
        "Shows a version with its checksums, and the job, data and packages behind it.\n",
    .examples = "  trainyard models describe churn@2\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_describe,
};

static const struct command versions_verb = {
    .name = "models versions",
    .synopsis = "MODEL [FLAGS]",
    .summary = "List a model's versions",
    .description = "Lists a model's versions, newest first.\n",
    .examples = "  trainyard models versions churn\n",
    .groups = GROUPS(choice_flags),
    .least_operands = 1,
    .most_operands = 1,
    .run = run_versions,
};

static const struct command evaluations_verb = {
    .name = "models evaluations",
    .synopsis = "MODEL[@VERSION] [FLAGS]",
    .summary = "Show how well a version did",
    .description =
        "Shows a version's evaluations, newest first. --json adds curves and matrices.\n",
    .examples = "  trainyard models evaluations churn\n",
    .groups = GROUPS(choice_flags),
    .least_operands = 1,
    .most_operands = 1,
    .run = run_evaluations,
};

static const struct command alias_verb = {
    .name = "models alias",
    .synopsis = "MODEL@VERSION [A,B] [--remove C,D] [FLAGS]",
    .summary = "Name a version",
    .description =
        "Gives a version aliases, and takes them from any other that has them. The alias\n"
        "`default` is what a model's name alone stands for.\n",
    .examples = "  trainyard models alias churn@3 champion,default\n"
                "  trainyard models alias churn@2 --remove candidate\n",
    .groups = GROUPS(remove_flags),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_alias,
};

static const struct command label_verb = {
    .name = "models label",
    .synopsis = "MODEL[@VERSION] [KEY=VALUE,...] [--remove KEY,...] [FLAGS]",
    .summary = "Label a model or a version",
    .description =
        "Changes the labels of a model, which all its versions show, or of one version.\n",
    .examples = "  trainyard models label churn team=risk\n"
                "  trainyard models label churn@2 reviewed=yes\n",
    .groups = GROUPS(remove_flags),
    .least_operands = 1,
    .most_operands = 2,
    .run = run_label,
};

static const struct command export_verb = {
    .name = "models export",
    .synopsis = "MODEL[@VERSION] DIR|URI [FLAGS]",
    .summary = "Copy a version's files out",
    .description =
        "Checks a version's files, copies them out, and prints the folder that has them. In a\n"
        "bucket that is a new one below the URI.\n",
    .examples = "  trainyard models export churn@2 restored\n",
    .groups = server_alone,
    .least_operands = 2,
    .most_operands = 2,
    .run = run_export,
};

static const struct command verify_verb = {
    .name = "models verify",
    .synopsis = "MODEL[@VERSION] [FLAGS]",
    .summary = "Compare a version's files with their checksums",
    .description =
        "Has the server read every file of a version. Fails, naming each, if any is missing,\n"
        "changed or was not uploaded.\n",
    .examples = "  trainyard models verify churn\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_verify,
};

static const struct command delete_verb = {
    .name = "models delete",
    .synopsis = "MODEL[@VERSION] [--all] [FLAGS]",
    .summary = "Delete a version, or a whole model",
    .description =
        "Deletes a version or a model, with its files and evaluations. What is deployed or in\n"
        "use is refused.\n",
    .examples = "  trainyard models delete churn@1\n"
                "  trainyard models delete churn --all\n",
    .groups = GROUPS(delete_flags),
    .least_operands = 1,
    .most_operands = 1,
    .run = run_delete,
};

const struct command models_command = {
    .name = "models",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Keep models and their versions on the server",
    .description =
        "These are the same Models that Google's SDK and gcloud see. MODEL is an id or a display\n"
        "name, and VERSION a number or an alias.\n",
    .examples = "  trainyard models upload churn\n"
                "  trainyard models versions churn\n",
    .verbs = (const struct command *const[]){&models_upload_command, &list_verb, &describe_verb,
                                             &versions_verb, &evaluations_verb, &alias_verb,
                                             &label_verb, &batch_predict_command, &export_verb,
                                             &verify_verb, &delete_verb, NULL},
};
