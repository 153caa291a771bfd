/* exec_plugin.h: a kubeconfig's credential plugin, such as `aws eks get-token`. The protocol is
 * "client-go credential plugins", in Kubernetes' reference on authenticating. */
#pragma once
#include "platform/executor/kubernetes/access.h"

/* `exec` is that member of a user. Sets the token or the identity, and how long it is good. */
MUST_USE bool exec_plugin_run(struct arena *arena, const json_t *exec, const char *program,
                              struct kube_access *access, struct err *err);

/* The same, from what a plugin has printed. */
MUST_USE bool exec_plugin_read(struct arena *arena, struct slice output, struct kube_access *access,
                               struct err *err);
