/* probe.h: a command that the init process runs beside a server, again and again, to learn how the
 * server is. The timing and the thresholds mean what they do in Kubernetes. */
#pragma once
#include "runner/steps.h"

enum verdict { PROBE_UNDECIDED, PROBE_PASSING, PROBE_FAILING };

struct probe {
    const char *name;
    const struct probe_plan *plan;
    enum verdict verdict;         /* one with no command always passes */
    pid_t pid;                    /* of the try under way, or 0 */
    double due, deadline;         /* of the next try and of this one, on the monotonic clock */
    uint64_t successes, failures; /* in a row */
    struct err last_failure;
};

struct probe probe_of(const char *name, const struct probe_plan *plan);

/* Starts a try that is due, or ends one that is late. Returns when to call it again. */
double probe_tend(struct probe *probe, struct steps *s);
void probe_take_exit(struct probe *probe, pid_t pid, int wait_status); /* of any child */
