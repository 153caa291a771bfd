/* recipe.h: all that decides a container step's outputs, in a form that can be compared in words.
 *
 * A recipe is an object from phrases, such as "the parameter lr", to strings: a value's JSON where
 * that is short and no secret, and otherwise "#" and a fingerprint.
 *
 * Threads: chores, with no transaction open. */
#pragma once
#include "platform/control/kfp/step/content.h"
#include "platform/control/kfp/step/record.h"

struct recipe_parts {
    const json_t *inputs; /* settled */
    const json_t *pool;   /* that its job would run */
    const json_t *used;   /* see placeholder_scope */
};

/* It reads the input artifacts, and fails if it cannot. `given` gains each one's fingerprint, by
 * URI. */
MUST_USE json_t *recipe_new(const struct content_reader *reader, const struct step *step,
                            const struct recipe_parts *parts, json_t *given, struct err *err);

struct fingerprint recipe_digest(const json_t *recipe);

/* Appends a clause such as "the image changed from "a" to "b", and the variable X is new". */
void recipe_add_changes(struct buf *out, const json_t *before, const json_t *now);
