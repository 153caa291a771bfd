/* reference.h: an image's name, in the grammar of the OCI distribution specification.
 *
 * What passes holds only letters, digits and ._-/:@[], and begins with a registry's host. So an
 * engine can take it neither for an option, nor for a file, nor for the id of another image. */
#pragma once
#include "base/err.h"
#include "runner/words.h"

#define DOCKER_HUB "docker.io"

struct reference {
    const char *registry;   /* HOST[:PORT] */
    const char *repository; /* with the registry: docker.io/library/python */
    const char *digest;     /* or NULL */
    const char *whole;      /* REPOSITORY@DIGEST if there is a digest, else REPOSITORY:TAG */
};

/* Fills in what Docker would. Fails with INVALID_ARGUMENT; the caller adds which name it was. */
MUST_USE bool reference_parse(struct arena *arena, struct slice text, struct reference *out,
                              struct err *err);

bool reference_is_digest(struct slice text); /* sha256:HEX */
