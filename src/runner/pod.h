/* pod.h: a user's image that runs in a Kubernetes pod, beside the outpost's container.
 *
 * The kubelet is the engine. It starts `trainyard-runner lodge DOOR` as the image's entry point,
 * and that waits at the door for a keeper (keeper.h). Both containers have POD_FOLDER, where all of
 * a replica's files lie, so paths mean the same in both, and nothing has to be mounted later. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#define POD_ENGINE "pod" /* as containers.engine */
#define POD_FOLDER "/.trainyard"
#define POD_RUNNER POD_FOLDER "/runner"

/* These take a replica's place in its post. */
#define POD_DOOR_FORMAT POD_FOLDER "/door-%zu"
#define POD_IMAGE_FORMAT                                                                           \
    "TRAINYARD_IMAGE_%zu" /* the outpost's variable, for image_parse; or ""                        \
                           */

#define POD_NODE_VARIABLE "TRAINYARD_NODE" /* the outpost's too */

#define POD_CPU_SUFFIX ".cpu" /* beside the door: the seconds that the replica has used */

/* Whether NAME=VALUE, of a container's own, is also the job's. Those that the kubelet gives every
 * pod are not: JAX, for one, would take them to mean that it runs in a JobSet. */
bool pod_passes_on(const char *variable);

/* The rest is for the user's container. */

int pod_await_door(const char *door); /* a connection, or -1 after SIGTERM */

/* Makes /gcs lead to the folder, and /tmp be there. */
void pod_furnish(const char *buckets);

/* Reaps until that child has ended, and meanwhile keeps its CPU time beside the door. */
void pod_await_init(pid_t init, const char *door);
