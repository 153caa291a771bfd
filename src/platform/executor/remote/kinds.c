#include "platform/executor/kubernetes/kubernetes.h"
#include "platform/executor/plugin/plugin.h"
#include "platform/executor/remote/cluster.h"
#include "platform/executor/slurm/slurm.h"

const struct cluster_kind *const cluster_kinds[] = {
    &slurm_cluster,
    &kubernetes_cluster,
    &plugin_cluster,
    NULL,
};
