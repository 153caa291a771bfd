#include "platform/executor/plugin/plugin.h"
#include "platform/executor/remote/cluster.h"

const struct cluster_kind *const cluster_kinds[] = {
    &plugin_cluster,
    NULL,
};
