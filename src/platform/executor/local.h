/* local.h: the executor that runs replicas on this machine, each under a trainyard-runner. */
#pragma once
#include "platform/executor/executor.h"

enum runtime_choice { RUNTIME_AUTO, RUNTIME_HOST, RUNTIME_CONTAINER };

/* How replicas get the project's buckets: from a folder that this machine has, or by a porter. */
enum gcs_way { GCS_SHARED, GCS_STAGED, GCS_MOUNTED };

/* All of it must outlast the executor. */
struct local_settings {
    const char *gangs_folder, *cache_folder;  /* made if need be */
    const char *home_folder, *buckets_folder; /* which no sandbox may show */
    enum runtime_choice runtime;
    const json_t *images, *python, *sandbox; /* those sections of the configuration; may be NULL */
    const json_t *containers;
    const json_t *variables;     /* for all that runs outside a container; may be NULL */
    const char *secret_files[2]; /* which no sandbox may show either; each may be NULL */
    const json_t *gpus;          /* that section too */
    bool has_outer_limits; /* a cluster has set them for all that we run, so we make no cgroups */
    const json_t *staging; /* that section; may be NULL */
    enum gcs_way gcs;
    const char *server_home; /* on a node, which may share it; no sandbox may show it */
};

/* Takes a few milliseconds. */
MUST_USE struct executor *local_executor_new(const struct local_settings *settings,
                                             struct err *err);

/* For `trainyard doctor`: a new array of {"check", "verdict", "detail"}, where the verdict is "ok",
 * "warning" or "failed", and the detail says what is lost and how to mend it. Safe beside a running
 * server. */
json_t *local_executor_diagnose(const struct local_settings *settings);
void findings_add(json_t *findings, const char *check, const char *verdict, const char *detail);
