#include "cli/command.h"
#include "cli/report.h"
#include "cli/storage_uris.h"
#include "engine/model/scoring.h"

struct options {
    bool strict, json;
    struct read_options read;
};

static const struct flag flags[] = {
    {"strict", NULL, "Refuse a word in a number column, which otherwise counts as missing.",
     FLAG_SWITCH, offsetof(struct options, strict)},
    {"json", NULL, "Print the figures as one JSON object.", FLAG_SWITCH,
     offsetof(struct options, json)},
    {0},
};

static enum exit_status run(int argc, char **argv)
{
    struct options options = {0};
    struct operands operands;
    if (!command_parse(&evaluate_command, argc, argv, &options, &operands))
        return EXIT_USAGE;

    struct err err;
    struct uris uris;
    uris_init(&uris);
    const char *data = operands.items[1];
    struct model *model = uris_open_model(&uris, operands.items[0], &err);
    json_t *metrics = model && uris_fetch_data(&uris, data, &options.read, &err)
                          ? scoring_evaluate(model, data, &options.read, options.strict, &err)
                          : NULL;
    model_free(model);
    uris_fini(&uris);
    if (!metrics)
        return uris_failed(&uris, &err);
    if (options.json) {
        command_print_json(metrics);
    } else {
        report_metrics("", metrics);
        json_decref(metrics);
    }
    return EXIT_DONE;
}

const struct command evaluate_command = {
    .name = "evaluate",
    .synopsis = "MODEL DATA [FLAGS]",
    .summary = "Measure a model on labelled data",
    .description =
        "Gives accuracy, AUC and log loss, or RMSE, MAE and R2, beside those of a naive guess.\n"
        "In a folder of IDX files it reads the t10k-* pair.\n",
    .examples = "  trainyard evaluate model held-out.csv\n"
                "  trainyard evaluate model held-out.csv --json\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", flags},
            {"Reading (all detected by default)", reading_flags, offsetof(struct options, read)},
            {0},
        },
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
