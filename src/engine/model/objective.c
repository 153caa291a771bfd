#include "engine/model/objective.h"

const char *const objective_names[] = {
    "loss", "auc", "au-prc", "precision-at-recall", "recall-at-precision", "mae", "rmsle", NULL};

bool objective_check(struct objective o, const struct label *label, struct err *err)
{
    bool is_regression = label->task == TASK_REGRESSION, is_for_classes = objective_is_maximised(o);
    if (o.kind == OBJECTIVE_LOSS ||
        (is_for_classes ? !is_regression && label->classes.values.count == 2 : is_regression))
        return true;
    err_format(err, ERR_INVALID_ARGUMENT, "the objective %s is for %s, but the target ",
               objective_names[o.kind], is_for_classes ? "two classes" : "regression");
    if (is_regression)
        err_append(err, "is a number");
    else
        err_append(err, "has %u classes", label->classes.values.count);
    return false;
}

double objective_measure(struct objective o, const struct metrics *m, const struct label *label)
{
    if (!objective_is_maximised(o))
        return o.kind == OBJECTIVE_MAE ? metrics_errors(m).mae : metrics_errors(m).rmsle;
    size_t rarer = label->class_shares[1] <= label->class_shares[0];
    struct ranking r = metrics_rank(m, rarer, 1);
    double value = o.kind == OBJECTIVE_AUC      ? ranking_auc(&r)
                   : o.kind == OBJECTIVE_AU_PRC ? ranking_au_prc(&r)
                   : o.kind == OBJECTIVE_PRECISION_AT_RECALL
                       ? ranking_precision_at_recall(&r, o.level)
                       : ranking_recall_at_precision(&r, o.level);
    ranking_fini(&r);
    return value;
}
