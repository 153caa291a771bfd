/* `--algorithm auto`: trains the candidates in turn and keeps the best.
 *
 * Each finished candidate is saved beside the checkpoints, so a resumed run does not repeat it.
 * Under a time limit each gets its share of what is left, so time that one does not use passes on.
 */
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/train/checkpoint.h"
#include "engine/train/run.h"
#include "engine/train/workspace.h"

#define TREES_MAX_CLASSES 50

/* The quickest comes first, so that the shortest limit still gives a model. */
static const struct {
    enum algorithm algorithm;
    double time_weight;
} candidates[] = {
    {ALGORITHM_LINEAR, 1},
    {ALGORITHM_BOOSTED_TREES, 4},
    {ALGORITHM_MLP, 3},
    {ALGORITHM_WIDE_DEEP, 2},
};

static bool is_images(const struct schema *schema)
{
    return schema->columns[0].kind == COLUMN_TENSOR;
}

static const char *reason_to_skip(const struct schema *schema, enum algorithm algorithm)
{
    if (is_images(schema) &&
        (algorithm == ALGORITHM_BOOSTED_TREES || algorithm == ALGORITHM_WIDE_DEEP))
        return "it is for tables, not images";
    if (algorithm == ALGORITHM_BOOSTED_TREES && schema_output_width(schema) > TREES_MAX_CLASSES)
        return "it needs a tree for each class in each round, and there are too many classes";
    return NULL;
}

static double time_share(const struct schema *schema, size_t index)
{
    double remaining = 0;
    for (size_t i = index; i < COUNT_OF(candidates); i++)
        if (!reason_to_skip(schema, candidates[i].algorithm))
            remaining += candidates[i].time_weight;
    return candidates[index].time_weight / remaining;
}

static struct model *recall_candidate(struct run *run, const char *folder)
{
    struct err err;
    if (!model_is_at(folder))
        return NULL;
    struct model *model = model_open(folder, &err);
    if (model)
        run_recall_ledger(run, json_object_get(model->training, "ledger"));
    else
        log_warning("%s; training that candidate again", err.message);
    return model;
}

/* `before` is the run's ledger when the candidate began. */
static bool save_candidate(struct run *run, struct model *model, const struct ledger *before,
                           const char *folder, struct err *err)
{
    double mark = clock_seconds();
    struct ledger now = run_ledger(run);
    double samples = now.counts[COUNTER_SAMPLES] - before->counts[COUNTER_SAMPLES];
    double step_seconds = ledger_step_seconds(&now) - ledger_step_seconds(before);
    json_object_set_new(model->training, "seconds",
                        json_real(now.wall_seconds - before->wall_seconds));
    json_object_set_new(model->training, "samples_per_second",
                        json_of_double(samples / step_seconds));
    json_object_set_new(model->training, "ledger", ledger_to_json(&now));
    bool saved = model_save(model, folder, err);
    if (saved)
        checkpoints_remove(run->checkpoint_folder, algorithm_names[model->architecture.algorithm]);
    run->ledger.seconds[PHASE_CHECKPOINTS] += clock_lap(&mark);
    return saved;
}

static struct model *train_candidate(struct run *run, size_t index, const char *folder,
                                     struct err *err)
{
    struct ledger before = run_ledger(run);
    struct model *model =
        run_train(run, candidates[index].algorithm, time_share(&run->dataset->schema, index), err);
    if (model && run_measure(run, model, err) && save_candidate(run, model, &before, folder, err))
        return model;
    model_free(model);
    return NULL;
}

static double loss_of(const struct model *model)
{
    return model ? json_get_number(model->training, "validation_loss") : INFINITY;
}

/* The loss decides where the objective is tied, or is not defined on these rows. */
static bool is_better(struct objective objective, const struct model *model,
                      const struct model *best)
{
    const json_t *ours = json_object_get(model->training, "objective");
    const json_t *theirs = best ? json_object_get(best->training, "objective") : NULL;
    double lead = json_number_value(ours) - json_number_value(theirs);
    if (!json_is_number(ours) || !json_is_number(theirs) || lead == 0)
        return loss_of(model) < loss_of(best);
    return (lead > 0) == objective_is_maximised(objective);
}

/* One candidate's own trouble: its library is missing or gave up, or it diverged. */
static bool others_may_do_better(const struct err *err)
{
    return err->code == ERR_FAILED_PRECONDITION || err->code == ERR_OUT_OF_RANGE;
}

/* What the clock decided moves to the entry; the rest is copied. */
static void enter_result(json_t *entry, struct model *model)
{
    static const char *const copied[] = {"validation_loss", "objective", "metrics", "steps",
                                         "stopped"};
    static const char *const moved[] = {"seconds", "samples_per_second"};
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        json_object_set(entry, copied[i], json_object_get(model->training, copied[i]));
    for (size_t i = 0; i < COUNT_OF(moved); i++) {
        json_object_set(entry, moved[i], json_object_get(model->training, moved[i]));
        json_object_del(model->training, moved[i]);
    }
    json_object_del(model->training, "ledger");
}

static bool enter_skipped(json_t *entry, const char *reason)
{
    json_object_set_new(entry, "skipped", json_of_slice(slice_of(reason)));
    return true;
}

/* Fills `entry`, and replaces `*best` if the candidate beats it. */
static bool try_candidate(struct run *run, size_t index, json_t *entry, struct model **best,
                          struct err *err)
{
    enum algorithm algorithm = candidates[index].algorithm;
    const char *unsuited = reason_to_skip(&run->dataset->schema, algorithm);
    if (unsuited)
        return enter_skipped(entry, unsuited);

    struct path folder = workspace_candidate_path(run->checkpoint_folder, algorithm);
    struct model *model = recall_candidate(run, folder.text);
    if (!model && *best && run_seconds_left(run) <= 0)
        return enter_skipped(entry, "the time limit was reached");
    if (!model)
        model = train_candidate(run, index, folder.text, err);
    if (!model && !others_may_do_better(err))
        return false;
    if (!model) {
        log_warning("going on without %s: %s", algorithm_names[algorithm], err->message);
        return enter_skipped(entry, err->message);
    }
    enter_result(entry, model);
    bool wins = is_better(run->settings->objective, model, *best);
    model_free(wins ? *best : model);
    *best = wins ? model : *best;
    return true;
}

static bool asks_for_network(const struct train_settings *s)
{
    const double numbers[] = {s->epochs,        s->steps,        s->batch_size,
                              s->learning_rate, s->warmup_steps, s->momentum,
                              s->weight_decay,  s->dropout,      s->clip_norm};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] != UNSET)
            return true;
    return s->depth > 0 || s->optimiser != OPTIMISER_ADAMW || s->schedule != SCHEDULE_DEFAULT;
}

static struct model *train_without_validation(struct run *run, struct err *err)
{
    bool wants_network = asks_for_network(run->settings) ||
                         reason_to_skip(&run->dataset->schema, ALGORITHM_BOOSTED_TREES);
    enum algorithm algorithm = wants_network ? ALGORITHM_MLP : ALGORITHM_BOOSTED_TREES;
    log_info("There are no validation rows to compare algorithms on, so training %s",
             algorithm_names[algorithm]);
    return run_train(run, algorithm, 1, err);
}

struct model *run_auto(struct run *run, struct err *err)
{
    if (run->dataset->validation.rows == 0)
        return train_without_validation(run, err);

    struct model *best = NULL;
    json_t *board = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(candidates); i++) {
        json_t *entry = json_pack("{ss}", "algorithm", algorithm_names[candidates[i].algorithm]);
        json_array_append_new(board, entry);
        ok = try_candidate(run, i, entry, &best, err);
    }
    if (ok && best) {
        json_object_set_new(best->training, "candidates", board);
        return best;
    }
    json_decref(board);
    model_free(best);
    return NULL;
}
