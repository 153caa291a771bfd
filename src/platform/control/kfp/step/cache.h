/* cache.h: the results of earlier steps of the same pipeline, in the same project and region.
 *
 * An entry is found by its recipe (recipe.h), and holds only while:
 *  1. its outputs' files are as the step left them, and its artifacts and their resources exist;
 *  2. what its parameters name in the project's buckets is as the step found it, unless that
 *     changed while the step ran, and so is taken for a place where it writes;
 *  3. the project has not since pulled another digest for its image;
 *  4. no output spells out the address of an input that is now elsewhere.
 *
 * Threads: chores, with no transaction open but for cache_store. */
#pragma once
#include "platform/control/kfp/step/recipe.h"

/* Its members are new, or NULL. */
struct cache_answer {
    json_t *outputs, *source_run; /* of a hit */
    json_t *reason;               /* for a miss, as a clause */
    json_t *ticket;               /* for cache_entry_new after a miss, if it can be cached */
};

void cache_answer_fini(struct cache_answer *answer);

/* What cannot be read makes a miss. */
struct cache_answer cache_look_up(const struct yard *yard, const struct content_reader *reader,
                                  const struct step *step, const struct recipe_parts *parts);

/* Reads what a step that has succeeded left. NULL if it cannot, or if an input changed meanwhile.
 */
json_t *cache_entry_new(const struct content_reader *reader, const struct step *step,
                        const json_t *ticket, const json_t *outputs);
/* `outputs` are now as the metadata store has them. */
void cache_store(struct txn *t, const struct step *step, json_t *entry, const json_t *outputs);
