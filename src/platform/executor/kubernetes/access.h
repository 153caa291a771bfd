/* access.h: where the API server is and who we are to it, from a kubeconfig or from the service
 * account of the pod that we run in. Nothing is cached, so loading again follows any rotation. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

#define SERVICE_ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount"

struct access_source {
    const char *kubeconfig; /* paths with colons between; NULL to look where kubectl does */
    const char *context;    /* NULL for the current one */
};

/* Text that does not apply is "". */
struct kube_access {
    const char *server, *namespace;
    const char *authority_pem, *server_name, *proxy;
    bool is_unverified;
    const char *token, *identity_pem; /* the latter is a certificate and its key */
    double good_seconds;              /* after which it is to be loaded again */
};

/* It lives in the arena. This may run a credential plugin, for some seconds at most. */
MUST_USE bool kube_access_load(struct arena *arena, const struct access_source *source,
                               struct kube_access *access, struct err *err);
