#include "cli/command.h"
#include "cli/report.h"
#include "cli/storage_uris.h"
#include "engine/model/scoring.h"
#include "engine/model/vertex_metrics.h"

struct options {
    bool strict, json;
    const char *evaluation;
    struct read_options read;
};

static const struct flag flags[] = {
    {"strict", NULL, "Refuse a word in a number column, which otherwise counts as missing.",
     FLAG_SWITCH, offsetof(struct options, strict)},
    {"json", NULL, "Print the figures as one JSON object.", FLAG_SWITCH,
     offsetof(struct options, json)},
    {"evaluation", "FILE", "Also write them there, as the JSON of a Vertex AI ModelEvaluation.",
     FLAG_TEXT, offsetof(struct options, evaluation)},
    {0},
};

static bool write_evaluation(struct mirror *m, const char *name, json_t *evaluation,
                             struct err *err)
{
    char *text = json_dumps(evaluation, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    struct path path;
    bool ok = (text || err_set(err, ERR_RESOURCE_EXHAUSTED, "not enough memory for %s", name)) &&
              mirror_locate(m, name, &path, err) && folder_create_for(path.text, err) &&
              file_replace(path.text, slice_of(text), err) &&
              mirror_send(m, path.text, OVER_ANYTHING, err);
    free(text);
    json_decref(evaluation);
    return ok;
}

static json_t *evaluate(struct uris *uris, const struct model *model, const char *data,
                        struct options *o, struct err *err)
{
    struct metrics *m = uris_fetch_data(uris, data, &o->read, err)
                            ? scoring_measure(model, data, &o->read, o->strict, err)
                            : NULL;
    bool ok =
        m && (!o->evaluation || write_evaluation(&uris->mirror, o->evaluation,
                                                 vertex_metrics_new(m, &model->schema.label), err));
    json_t *figures = ok ? metrics_to_json(m) : NULL;
    metrics_free(m);
    return figures;
}

static enum exit_status run(int argc, char **argv)
{
    struct options options = {0};
    struct operands operands;
    if (!command_parse(&evaluate_command, argc, argv, &options, &operands))
        return EXIT_USAGE;

    struct err err;
    struct uris uris;
    uris_init(&uris);
    struct model *model = uris_open_model(&uris, operands.items[0], &err);
    json_t *metrics = model ? evaluate(&uris, model, operands.items[1], &options, &err) : NULL;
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
