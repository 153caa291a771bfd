/* settings.h: the `executor` section of the configuration.
 *
 *     executor:
 *       kind: slurm
 *       address: head.example.org:8471
 *       node: {folder: /scratch/trainyard}
 *       slurm: {...}
 */
#pragma once
#include "platform/executor/local.h"
#include "platform/executor/remote/cluster.h"
#include "platform/executor/remote/ticket.h"

#define OUTPOST_DEFAULT_PORT 8471

/* It points into the section. */
struct executor_config {
    const struct cluster_kind *kind;
    const json_t *section;    /* the kind's own; may be NULL */
    struct host_port address; /* that outposts dial; by default this machine's name */
    struct host_port listen;  /* by default that port, on every address */
    uint64_t lost_seconds;    /* of silence, after which an outpost is given up */
    json_t *nodes;            /* in place of the cluster's survey; may be NULL */
    json_t *node;             /* may be NULL */
};

/* Leaves `kind` NULL for the local executor. Fails with INVALID_ARGUMENT. */
MUST_USE bool executor_config_read(const json_t *section, struct executor_config *config,
                                   struct err *err);

/* `executor.node`: how outposts set up their local executors. It points into its object. */
struct node_config {
    const char *folder;  /* for replicas' files; by default under the node's TMPDIR */
    const char *cache;   /* for environments and images; by default in that folder */
    const char *buckets; /* where nodes have the server's buckets; by default at the same path */
    const char *runtime, *gcs;
    bool limits; /* whether outposts make cgroups, which a cluster may have done already */
    json_t *images, *python, *sandbox, *containers, *gpus,
        *staging;      /* by default the server's sections */
    json_t *variables; /* for jobs outside containers */
};

MUST_USE bool node_config_read(const json_t *object, struct node_config *node, struct err *err);

enum gcs_way node_config_gcs(const struct node_config *node);

/* A new object for that: the server's own settings, under the cluster's, under the site's. */
json_t *node_config_merge(const struct local_settings *local, const struct cluster *cluster,
                          const struct executor_config *config);

/* Adds what only the cluster's own agent knows, which is a like object. Lists are joined. */
void node_config_extend(json_t *node, json_t *extras);

/* The node's, but for its folders. */
struct local_settings node_config_settings(const struct node_config *node);
