/* config.h: `executor.kubernetes` in the configuration. docs/kubernetes.md has each setting. */
#pragma once
#include "platform/executor/kubernetes/access.h"
#include "platform/executor/remote/cluster.h"

/* Where pods go, and what is added to them. Each member may be NULL. */
struct placement {
    json_t *node_selector, *tolerations;
    json_t *resources;       /* more limits, for the containers that do the work */
    json_t *labels;          /* of the Job and its pods */
    json_t *annotations;     /* of the pods */
    json_t *pod, *container; /* merged into their specs, last */
    const char *resource;    /* that an accelerator is counted in */
};

struct extra_mount {
    const char *path;
    json_t *volume;
    bool read_only;
};

/* It points into the section. */
struct kube_config {
    struct access_source source;
    const char *namespace, *image; /* the first may be NULL */
    struct placement placement;
    json_t *machine_types, *accelerators,
        *spot;                /* the first two hold placements; each may be NULL */
    json_t *buckets, *cache;  /* volumes; each may be NULL */
    const char *buckets_path; /* inside its volume */
    json_t *mounts, *pull_secrets;
    uint64_t user, group;
    bool restricted;
    double overcommit, reserved_cpus, reserved_memory_gib;
    uint64_t gang_seconds;
};

/* Fails with INVALID_ARGUMENT. */
MUST_USE bool kube_config_read(const json_t *section, struct kube_config *config, struct err *err);

/* These take parts of a section that has been read. */
struct placement kube_config_placement(const json_t *object);
struct extra_mount kube_config_mount(const json_t *object);
const char *kube_config_resource(const struct kube_config *config, const char *accelerator);

#define PLACEMENT_LAYERS 4

/* The site's, the machine type's, the accelerator's and that for spot machines, or empty ones. */
void kube_config_layers(const struct kube_config *config, const struct post *post, bool is_spot,
                        struct placement layers[PLACEMENT_LAYERS]);
