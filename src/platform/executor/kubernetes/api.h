/* api.h: requests to Kubernetes' API server, with credentials that are renewed as they expire.
 *
 * A failure that time or an admin can mend, and for which no job is to blame, is UNAVAILABLE: no
 * answer, bad credentials, or a right that we lack. A full quota is RESOURCE_EXHAUSTED.
 *
 * Threads: one at a time for a client. */
#pragma once
#include <stdatomic.h>

#include "platform/executor/kubernetes/access.h"

/* In a path, "%N" stands for the namespace. */
#define JOBS_PATH "/apis/batch/v1/namespaces/%N/jobs"
#define PODS_PATH "/api/v1/namespaces/%N/pods"
#define SECRETS_PATH "/api/v1/namespaces/%N/secrets"
#define EVENTS_PATH "/api/v1/namespaces/%N/events"
#define NODES_PATH "/api/v1/nodes"

struct kube_api;

/* Both must outlast it. With no namespace, it is the context's. It asks nobody yet. */
struct kube_api *kube_api_new(const struct access_source *source, const char *namespace);
void kube_api_free(struct kube_api *api); /* accepts NULL */

/* Each is "" until a request has been made. */
const char *kube_api_server(const struct kube_api *api);
const char *kube_api_namespace(const struct kube_api *api);

struct kube_request {
    const char *method, *path;
    const json_t *body;              /* may be NULL */
    double silence_seconds;          /* 0 for a few */
    const atomic_bool *is_abandoned; /* may be NULL */
    /* If it is set, a successful answer goes here as it arrives. */
    bool (*receive)(void *context, struct slice bytes, struct err *err);
    void *context;

    unsigned status;     /* of the answer, or 0 */
    struct slice answer; /* until the client's next request */
};

MUST_USE bool kube_api_send(struct kube_api *api, struct kube_request *request, struct err *err);
MUST_USE json_t *kube_api_json(struct kube_api *api, struct kube_request *request, struct err *err);

/* Gathers all the pages, as a new {"items", "metadata"}. */
MUST_USE json_t *kube_api_list(struct kube_api *api, struct kube_request *request, struct err *err);

/* What the API server means by an HTTP status and the message that came with it. */
void kube_api_explain(unsigned status, const char *message, struct err *err);

/* A member of a member, as in "status.phase"; NULL or "" if there is none. */
json_t *kube_get(const json_t *object, const char *path);
const char *kube_text(const json_t *object, const char *path);
