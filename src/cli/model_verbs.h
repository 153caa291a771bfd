/* model_verbs.h: what `trainyard models` does to a model that exists. */
#pragma once
#include "cli/models.h"

struct model_options {
    struct remote_options remote;
    const char *region, *filter, *remove;
    size_t limit;
    bool deletes_all;
};

/* One use of a verb. */
struct model_errand {
    struct remote *remote;
    const struct model_options *options;
    const char *argument; /* the second operand, or NULL */

    json_t *model;      /* NULL for a verb that names none */
    const char *name;   /* of that version, with its number */
    bool names_version; /* the user typed an @ */
};

typedef bool model_verb(const struct model_errand *e, struct err *err);

model_verb models_list, models_describe, models_versions, models_evaluations, models_alias,
    models_label, models_export, models_verify, models_delete;
