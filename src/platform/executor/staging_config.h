/* staging_config.h: the `staging` section of the configuration, for buckets that a machine lacks.
 *
 *     staging: {cache_gib: 200, sync_seconds: 30, client: rclone, options: [--transfers=8]}
 */
#pragma once
#include "base/arena.h"
#include "base/json.h"

/* In the cache's folder. The second has one for each project. */
#define OBJECTS_FOLDER "objects"
#define TRAINERS_OBJECTS_FOLDER "objects-by-project"

/* For the commands that read data from buckets: a folder, or "off"; and GiB, or 0. */
#define DATA_CACHE_VARIABLE "TRAINYARD_DATA_CACHE"
#define DATA_CACHE_SIZE_VARIABLE "TRAINYARD_DATA_CACHE_GIB"
#define MOST_CACHE_GIB 1e6

#define CLIENT_RCLONE "rclone"
#define CLIENT_GCSFUSE "gcsfuse"

/* It points into its section. */
struct staging_config {
    bool has_cache;
    double cache_gib; /* 0 means a tenth of the disk */
    uint64_t sync_seconds;
    const char *client, *program; /* each may be NULL */
    json_t *options;              /* the client's; may be NULL */
};

/* `section` may be NULL. Fails with INVALID_ARGUMENT. */
MUST_USE bool staging_config_read(const json_t *section, struct staging_config *config,
                                  struct err *err);

const char *staging_config_client(const struct staging_config *config);
/* The client's path; NULL if it is not to be found. */
const char *staging_config_program(const struct staging_config *config, struct arena *arena,
                                   const char *search_path);
