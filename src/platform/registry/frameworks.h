/* frameworks.h: which image serves a model, told from the names of its files alone. */
#pragma once
#include "base/json.h"

struct model_framework {
    const char *title;
    const char *image;
};

/* `files` is an array of objects with a "name", below the model's folder, as registry_files gives.
 * Fails with INVALID_ARGUMENT if they suit no framework, or several equally. */
MUST_USE const struct model_framework *framework_detect(const json_t *files, struct err *err);
