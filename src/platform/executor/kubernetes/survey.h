/* survey.h: what the cluster's nodes have for our pods. */
#pragma once
#include "platform/executor/kubernetes/config.h"

/* Kubernetes' quantities: 500m, 16Gi, 1e3. Those that are negative are refused. */
bool quantity_parse(struct slice text, double *value);

/* Gives a new array of the shapes of those `nodes` that a pod could be sent to.
 *
 * An accelerator that the configuration does not place is known by the labels that NVIDIA's feature
 * discovery or GKE gives a node. `labels` gets {ACCELERATOR: {LABEL: [VALUE, ...]}} for those. */
struct node_shape *survey_nodes(const struct kube_config *config, const json_t *nodes,
                                json_t *labels, size_t *count);
