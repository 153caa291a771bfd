/* From an InputDataConfig to a run of `trainyard datasets split`. */
#include "base/text.h"
#include "platform/control/job_checks.h"
#include "platform/control/machine_types.h"
#include "platform/control/training/draft.h"
#include "platform/control/training/progress.h"
#include "platform/db/resources.h"

#define MAX_URIS 1000
#define TOLERANCE 1e-6

enum { TRAINING, VALIDATION, TEST, SETS };

static const struct {
    const char *field, *flag;
} methods[] = {
    {"fractionSplit", NULL},
    {"stratifiedSplit", "stratify"},
    {"timestampSplit", "timestamp"},
    {"predefinedSplit", "predefined"},
};

/* What is left over goes to the sets that have no fraction, as 8 to 1 to 1; or else to training. */
static bool read_fractions(const json_t *split, double fractions[SETS], struct err *err)
{
    static const char *const fields[SETS] = {"trainingFraction", "validationFraction",
                                             "testFraction"};
    static const double weights[SETS] = {0.8, 0.1, 0.1};
    double rest = 1, unset_weight = 0;
    for (size_t set = 0; set < SETS; set++) {
        const json_t *given = json_object_get(split, fields[set]);
        fractions[set] = json_number_value(given);
        if ((given && !json_is_number(given)) || fractions[set] < 0 || fractions[set] > 1)
            return invalid(err, "%s must be from 0 to 1", fields[set]);
        rest -= fractions[set];
        unset_weight += fractions[set] > 0 ? 0 : weights[set];
    }
    if (rest < -TOLERANCE)
        return invalid(err, "the fractions add up to %g, which is more than 1", 1 - rest);
    if (rest < TOLERANCE)
        return true;
    for (size_t set = 0; set < SETS; set++)
        if (fractions[set] == 0)
            fractions[set] = rest * weights[set] / unset_weight;
    if (unset_weight == 0)
        fractions[TRAINING] += rest;
    return true;
}

static bool add_method(const json_t *input, const char *strata, json_t *args,
                       struct split_outline *outline, struct err *err)
{
    size_t method = COUNT_OF(methods) - 1;
    while (method > 0 && !json_object_get(input, methods[method].field))
        method--;
    const char *field = methods[method].field, *flag = methods[method].flag;
    const json_t *split = json_object_get(input, field);
    const char *key = json_get_string(split, "key");
    double fractions[SETS];
    if (!read_fractions(split, fractions, err))
        return err_wrap(err, "inputDataConfig.%s", field);
    if (flag && !*key)
        return invalid(err, "inputDataConfig.%s.key is required", field);

    if (flag || strata)
        draft_add_word(args, "--%s=%s", flag ? flag : "stratify", flag ? key : strata);
    draft_add_word(args, "--fractions=%.12g,%.12g,%.12g", fractions[TRAINING],
                   fractions[VALIDATION], fractions[TEST]);
    *outline = (struct split_outline){json_object_get(input, "predefinedSplit") ? key : NULL,
                                      fractions[TEST] > 0};
    return true;
}

static bool add_files(struct plan_draft *d, const json_t *dataset, json_t *args, struct err *err)
{
    const json_t *config = json_object_get(json_object_get(dataset, "metadata"), "inputConfig");
    const json_t *uris = json_object_get(json_object_get(config, "gcsSource"), "uri");
    if (json_array_size(uris) == 0 || json_array_size(uris) > MAX_URIS)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "it lists %zu files, and must list from 1 to %d; a pattern counts as one",
                       json_array_size(uris), MAX_URIS);
    json_t *data = json_array();
    json_object_update_new(
        json_object_get(d->plan, "provenance"),
        json_pack("{sO so}", "dataset", json_object_get(dataset, "name"), "data", data));
    for (size_t i = 0; i < json_array_size(uris); i++) {
        const char *uri = json_string_value(json_array_get(uris, i));
        if (!job_check_uri(d->txn, d->project, uri, false, err))
            return false;
        draft_add_word(args, "%s", uri);
        json_array_append_new(data, json_pack("{ss}", "uri", uri));
    }
    return true;
}

static bool add_dataset(struct plan_draft *d, json_t *args, struct err *err)
{
    const char *id = json_get_string(d->input, "datasetId");
    if (!*id || strchr(id, '/'))
        return invalid(err, "inputDataConfig.datasetId must be the last part of a dataset's name");
    struct path location = pipeline_location(json_get_string(d->pipeline, "name"));
    json_t *dataset =
        resource_get(d->txn, path_format("%s/datasets/%s", location.text, id).text, err);
    bool ok = dataset && add_files(d, dataset, args, err);
    json_decref(dataset);
    return ok || err_wrap(err, "inputDataConfig.datasetId");
}

json_t *draft_split(struct plan_draft *d, const char *folder, const char *strata,
                    struct split_outline *outline, struct err *err)
{
    json_t *args = json_pack("[ss]", "datasets", "split");
    draft_add_step(d, "split", draft_own_job(DEFAULT_MACHINE_TYPE, args));
    if (!add_dataset(d, args, err) || !add_method(d->input, strata, args, outline, err))
        return NULL;
    draft_add_word(args, "--seed=%s", d->seed);
    draft_add_word(args, "--out=%s", folder);
    json_object_set_new(d->plan, "splitUri", json_sprintf("%s/split.json", folder));
    return args;
}
