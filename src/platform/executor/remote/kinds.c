#include "platform/executor/remote/cluster.h"

const struct cluster_kind *const cluster_kinds[] = {
    NULL,
};
