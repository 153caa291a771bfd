/* oci.h: what a registry says of an image, by the OCI distribution specification.
 *
 * Our runner takes the place of an image's ENTRYPOINT, and Kubernetes tells nobody what that was.
 * So we ask, and on the way a tag is resolved once for all the pods of a gang. Apptainer
 * does not tell a digest either. No layer is fetched.
 */
#pragma once
#include "platform/executor/remote/cluster.h"

/* The replica's image, in the form that image_parse reads, with the registry's digest as its id.
 * Each of a few requests takes some seconds at most. */
MUST_USE bool oci_describe(struct arena *arena, const struct post_replica *replica,
                           const char **digest, const char **description, struct err *err);

/* A parameter of a WWW-Authenticate header, or "". */
const char *oci_challenge_get(struct arena *arena, struct slice header, const char *name);
/* `settings` is an image's configuration, as OCI has it. */
const char *oci_description(struct arena *arena, const char *digest, const json_t *settings);
