/* yaml.h: one YAML document as JSON, with its anchors and merge keys resolved. JSON is YAML too. */
#pragma once
#include "base/json.h"

#define YAML_MAX_BYTES MIB
#define YAML_MAX_DEPTH 64
#define YAML_MAX_VALUES 100000 /* counting each use of an anchor in full */

enum yaml_scalars {
    YAML_TYPED,   /* unquoted numbers, true and false are such */
    YAML_AS_TEXT, /* they stay as written, for a caller who knows each field's type */
    YAML_DUMPED,  /* typed as by Python, which writes the texts 1e-3 and 08 with no quotes */
};

/* An empty document is a JSON null. Fails with INVALID_ARGUMENT, giving the line. */
MUST_USE json_t *yaml_parse(struct slice text, enum yaml_scalars scalars, struct err *err);
/* The same for a file of several documents: an array of those that are not empty. */
MUST_USE json_t *yaml_parse_all(struct slice text, enum yaml_scalars scalars, struct err *err);
MUST_USE json_t *yaml_load(const char *path, enum yaml_scalars scalars, struct err *err);
