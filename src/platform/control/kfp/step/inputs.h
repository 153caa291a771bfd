/* inputs.h: what a step is given: its parameters and artifacts, and where its outputs go.
 * Failures are INVALID_ARGUMENT, and name the input. */
#pragma once
#include "base/json.h"

#define EXECUTOR_OUTPUT_FILE "executor_output.json"

/* `side` is "inputDefinitions" or "outputDefinitions", and `kind` "parameters" or "artifacts". */
static inline json_t *component_defines(const json_t *component, const char *side, const char *kind)
{
    return json_object_get(json_object_get(component, side), kind);
}

/* New inputs (see step.h) with the defaults added, the placeholders for the run's `facts` and for
 * other parameters filled, and each value of its declared type. An absent one has no member. */
MUST_USE json_t *inputs_settle(const json_t *component, const json_t *given, const json_t *facts,
                               struct err *err);

/* KFP's ExecutorInput for settled inputs. Outputs go beneath the gs:// URI `folder`, and artifacts
 * get new names in the metadata store `store`. */
json_t *executor_input_new(const json_t *component, const json_t *inputs, const char *folder,
                           const char *store);
