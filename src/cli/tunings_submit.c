/* `trainyard tunings submit`. */
#include "base/log.h"
#include "base/text.h"
#include "cli/job_client.h"
#include "cli/job_file.h"
#include "cli/range_flag.h"
#include "cli/tuning_report.h"
#include "cli/tunings.h"

#define TRIALS_SHOWN 10

struct options {
    struct tuning_options tuning;
    bool follow;
};

static bool attend(struct remote *r, const struct options *o, const json_t *job, struct err *err)
{
    json_t *ended = tuning_attend(r, job, err);
    if (!ended)
        return false;
    json_t *best = tuning_best_trials(ended);
    if (o->tuning.remote.json) {
        command_print_json(json_pack("{sO sO}", "tuning", ended, "best", best));
    } else {
        tuning_report_trials(ended, TRIALS_SHOWN);
        putchar('\n');
        tuning_report_best(ended, best);
    }
    bool ok = tuning_check_outcome(ended, best, err);
    json_decref(best);
    json_decref(ended);
    return ok;
}

/* Whether 0..1 means two values or all between them is best seen at once. */
static void tell_of_ranges(const json_t *parameters)
{
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        struct buf range = BUF_WITH_LIMIT(MIB);
        range_flag_describe(json_array_get(parameters, i), &range);
        log_info("--%s takes %s", json_get_string(json_array_get(parameters, i), "parameterId"),
                 text_shown(buf_slice(&range)).text);
        buf_fini(&range);
    }
}

static bool submit(struct options *o, json_t *wanted, char **command, struct err *err)
{
    struct remote r;
    tell_of_ranges(o->tuning.parameters);
    json_t *job = tuning_connect(&r, &o->tuning, err)
                      ? tuning_submit(&r, &o->tuning, wanted, command, err)
                      : NULL;
    bool ok = job && (!o->follow || attend(&r, o, job, err));
    if (ok && !o->follow)
        tuning_announce(job, o->tuning.remote.json);
    json_decref(job);
    remote_close(&r);
    return ok;
}

static const char *find_misuse(const struct tuning_options *o, char **command)
{
    const char *misuse = job_options_misuse(&o->job, command);
    if (misuse || o->job.config)
        return misuse;
    if (!o->parameters)
        return "say what to vary, with --param";
    return o->metrics ? NULL : "name the metric, with --maximize or --minimize";
}

static enum exit_status run_parsed(struct options *o, char **command)
{
    const char *misuse = find_misuse(&o->tuning, command), *config = o->tuning.job.config;
    if (misuse)
        return command_misused(&tunings_submit_command, misuse);
    struct err err;
    json_t *wanted = config ? job_file_load_tuning(config, &err) : json_object();
    bool is_sound = wanted && tuning_apply_study(wanted, &o->tuning, &err);
    bool ok = is_sound && submit(o, wanted, command, &err);
    json_decref(wanted);
    if (!is_sound && !config)
        return command_misused(&tunings_submit_command, err.message);
    return ok ? EXIT_DONE : command_failed(&err);
}

static enum exit_status run(int argc, char **argv)
{
    struct options o = {.tuning.job.region = DEFAULT_REGION};
    struct operands operands;
    char **command = command_take_tail(&argc, argv);
    enum exit_status status = command_parse(&tunings_submit_command, argc, argv, &o, &operands)
                                  ? run_parsed(&o, command)
                                  : EXIT_USAGE;
    tuning_options_fini(&o.tuning);
    return status;
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag flags[] = {
    {"config", "FILE", "The YAML that `gcloud ai hp-tuning-jobs create --config` takes.", FLAG_TEXT,
     OPTION(tuning.job.config)},
    {"best-report", NULL, "Judge a trial by its best report, rather than its last.", FLAG_SWITCH,
     OPTION(tuning.selects_best)},
    {"follow", NULL, "Tell of each trial, and at the end of the best. Ctrl-C cancels the job.",
     FLAG_SWITCH, OPTION(follow)},
    {0},
};

const struct command tunings_submit_command = {
    .name = "tunings submit",
    .synopsis = "[FLAGS] (--config FILE | -- COMMAND...)",
    .summary = "Tune the flags of your own command",
    .description =
        "Runs COMMAND once for each trial, as `jobs submit` does, with --NAME=VALUE added for "
        "each\n"
        "parameter. It reports its metric with the package cloudml-hypertune, or by appending a\n"
        "line such as {\"accuracy\": 0.93} to the file $CLOUD_ML_HP_METRIC_FILE.\n",
    .examples = "  trainyard tunings submit --param rate=0.0001..0.1:log --param layers=1..4 \\\n"
                "      --maximize accuracy --follow -- python train.py\n"
                "  trainyard tunings submit --config tuning.yaml --trials 50 --parallel 4\n",
    .groups = (const struct flag_group[]){{"Flags", flags},
                                          {"The study", study_flags, OPTION(tuning)},
                                          {"Each trial's job", job_flags, OPTION(tuning.job)},
                                          {"With a command", job_command_flags, OPTION(tuning.job)},
                                          {"Server", remote_flags, OPTION(tuning.remote)},
                                          {0}},
    .takes_tail = true,
    .run = run,
};
