/* vertex_metrics.h: metrics as a ModelEvaluation of Vertex AI's has them. */
#pragma once
#include "engine/model/metrics.h"

/* A new {"metricsSchemaUri", "metrics"}, without the figures that are not defined. As Vertex AI's
 * are, the curves are micro-averaged: each score of each class counts as one case. */
json_t *vertex_metrics_new(const struct metrics *m, const struct label *label);
