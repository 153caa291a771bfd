/* kubernetes.h: the cluster that is Kubernetes, over its REST API.
 *
 *     place --> manifest.h --> a Secret and Indexed Jobs
 *     look  <-- outlook.h  <-- watch.h, of the site's Jobs and of its pods
 *
 * Names follow from a gang's id, and all else is read back from the objects. So to ask twice makes
 * nothing twice, and a restarted server has nothing to remember. */
#pragma once
#include "platform/executor/kubernetes/manifest.h"
#include "platform/executor/kubernetes/watch.h"

extern const struct cluster_kind kubernetes_cluster;

struct kubernetes {
    struct cluster cluster; /* first, so that the seam's pointer is ours */
    const struct cluster_setup *setup;
    struct kube_config config;
    struct kube_api *api;
    struct kube_watch *jobs, *pods; /* from the first look */
    json_t *accelerator_labels;     /* NULL until nodes have been listed */
    json_t *inquiries;              /* by gang: the last, with its "about" and "time" */
};

MUST_USE bool kubernetes_create(struct kubernetes *k, const struct blueprint *b, struct err *err);

json_t *kubernetes_diagnose(struct cluster *c, const char *ticket);
