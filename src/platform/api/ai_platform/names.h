/* names.h: what the older AI Platform's names stand for.
 *
 *     its model M      the endpoint M, and the model M in the registry
 *     its version V    a model deployed there, with V as its display name
 *     its default      the deployed model that has the most traffic
 *
 * The adapter stores nothing of its own, so what one API does shows in the other. */
#pragma once
#include "net/exchange.h"

/* That of a host like europe-west4-ml.googleapis.com; for any other host, us-central1. */
struct slice ai_platform_region(const struct request_head *head);

struct version_id {
    char text[24];
};

/* The id of the deployed model behind a version. It follows from the name, so that a prediction
 * needs no look-up. A model that was deployed through Vertex's API goes by its id. */
struct version_id ai_platform_version_id(struct slice version);
const char *ai_platform_version_name(const json_t *deployed_model);
