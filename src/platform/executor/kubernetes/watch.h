/* watch.h: a thread that keeps a reflection up to date. A watch that is cut resumes from its last
 * version, and one whose version has been forgotten lists everything again. */
#pragma once
#include "platform/executor/kubernetes/api.h"

struct kube_watch;

/* It takes the client, and copies the path, which has a query. `change_fd` is an eventfd. */
MUST_USE struct kube_watch *kube_watch_start(struct kube_api *api, const char *path, int change_fd,
                                             struct err *err);
void kube_watch_stop(struct kube_watch *w); /* accepts NULL */

/* A new object from each value of the label to an array of the objects that have it. Fails with
 * UNAVAILABLE while they may be out of date. */
MUST_USE json_t *kube_watch_group(struct kube_watch *w, const char *label, struct err *err);
