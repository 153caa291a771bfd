/* plugin.h: the cluster behind a program of the site's own, for a manager that we do not know.
 *
 * Each call of remote/cluster.h runs `COMMAND VERB`, with one JSON object on standard input and one
 * on standard output. docs/clusters.md has them. */
#pragma once
#include "platform/executor/remote/cluster.h"

extern const struct cluster_kind plugin_cluster;
