/* objective.h: the one figure by which models are compared. */
#pragma once
#include "engine/model/metrics.h"

enum objective_kind {
    OBJECTIVE_LOSS, /* the one that training minimises */
    OBJECTIVE_AUC,
    OBJECTIVE_AU_PRC,
    OBJECTIVE_PRECISION_AT_RECALL,
    OBJECTIVE_RECALL_AT_PRECISION,
    OBJECTIVE_MAE,
    OBJECTIVE_RMSLE,
};

extern const char *const objective_names[]; /* ends in NULL */

struct objective {
    enum objective_kind kind;
    double level; /* of the recall or the precision that is held */
};

/* Fails with INVALID_ARGUMENT unless it suits the label. */
MUST_USE bool objective_check(struct objective o, const struct label *label, struct err *err);

/* For any but the loss. The rarer of the two classes is the positive one. NaN if not defined. */
double objective_measure(struct objective o, const struct metrics *m, const struct label *label);

static inline bool objective_is_maximised(struct objective o)
{
    return o.kind > OBJECTIVE_LOSS && o.kind < OBJECTIVE_MAE;
}

static inline bool objective_has_level(struct objective o)
{
    return o.kind == OBJECTIVE_PRECISION_AT_RECALL || o.kind == OBJECTIVE_RECALL_AT_PRECISION;
}
