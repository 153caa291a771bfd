/* pod_spec.h: the spec of a post's pod. See manifest.h. */
#pragma once
#include "platform/executor/kubernetes/manifest.h"

#define TICKET_KEY "ticket" /* in the gang's Secret */

/* Posts that are alike get equal specs. */
json_t *pod_spec_new(const struct blueprint *b, const struct post *post,
                     const struct placement layers[PLACEMENT_LAYERS]);

/* Tells the outpost which post its Job's first pod is. */
void pod_spec_number(json_t *spec, size_t first_post);
