/* placeholder.h: KFP's {{$...}} placeholders, and its Concat and IfPresent.
 *
 * What is put in is not searched again, but for one case that Google's components need: a
 * parameter that goes on a command line may itself name artifacts, outputs and the executor input.
 *
 * Failures are INVALID_ARGUMENT. */
#pragma once
#include "base/json.h"

#define PLACEHOLDER_MAX_BYTES (4 * MIB)    /* that one call may put in */
#define CHANNEL_PREFIX "pipelinechannel--" /* of inputs that the compiler adds to a task alone */

/* Any member may be NULL. */
struct placeholder_scope {
    const json_t *facts;          /* from pipeline_job_name and the like to strings */
    const json_t *parameters;     /* from names to values */
    const json_t *executor_input; /* where artifacts and outputs are found */
    const json_t *definitions;    /* the component's inputDefinitions; an absent input gives "" */
    json_t *used;                 /* gains the facts and undeclared parameters that were put in */
    bool is_rehearsal; /* there are no inputs yet, so both sides of an IfPresent are tried */
};

/* A command or its arguments, as a new array for a CustomJob: a dollar sign is doubled where that
 * would take it away, but for a $(NAME) in the component's own text. */
MUST_USE json_t *placeholder_fill_words(const struct placeholder_scope *scope, const json_t *words,
                                        struct err *err);
/* One string likewise, such as a variable's value. */
MUST_USE json_t *placeholder_fill_word(const struct placeholder_scope *scope, struct slice word,
                                       struct err *err);
/* One string with no dollar signs doubled, such as an image. */
MUST_USE json_t *placeholder_fill_text(const struct placeholder_scope *scope, struct slice text,
                                       struct err *err);

/* A new copy of a value, with its strings and keys filled at any depth. What the scope lacks stays
 * as it is written. With `keeps_types`, a string that is one placeholder becomes that one's value.
 */
MUST_USE json_t *placeholder_fill_value(const struct placeholder_scope *scope, const json_t *value,
                                        bool keeps_types, struct err *err);
