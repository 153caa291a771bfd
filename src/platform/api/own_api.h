/* own_api.h: how a route under /trainyard/v1/ is declared. These take and give plain JSON. */
#pragma once
#include "platform/api/call.h"

#define OWN_MAX_PARTS 4

struct own_request {
    struct call *call;
    const char *parts[OWN_MAX_PARTS]; /* what the pattern's stars matched, unescaped */
    const json_t *body;               /* NULL if there was none */
};

struct own_route {
    const char *method;
    const char *pattern; /* below /trainyard/v1/; a star matches up to a slash or a colon */
    /* Checks the caller's permission, and returns a new object, or NULL. */
    json_t *(*handle)(const struct own_request *request, struct err *err);
};

/* Each ends in a route without a method. */
extern const struct own_route access_routes[], job_routes[];
