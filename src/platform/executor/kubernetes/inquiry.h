/* inquiry.h: adds what a pod's events and its own log say to a sighting. */
#pragma once
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/kubernetes/outlook.h"

/* The end of what a container has printed, which lasts until the client's next request. */
MUST_USE bool inquiry_log(struct kube_api *api, const char *pod, const char *container, int lines,
                          struct slice *log, struct err *err);

/* A new {"clause", "lines"}: the most telling words, or "", and all of them for the job's log.
 * What cannot be had is left out. */
json_t *inquiry_follow(struct kube_api *api, struct lead lead);
