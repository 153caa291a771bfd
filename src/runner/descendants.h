/* descendants.h: signals for every process below this one, however it has detached.
 * The caller is a subreaper, or the first process of its PID namespace. */
#pragma once
#include <sys/types.h>

void descendants_signal(int number);
void descendants_end(void); /* kills and reaps until none is left */

/* For any caller: the CPU time of all that is below another process. A cgroup that holds just
 * those, if there is one, spares reading the whole of /proc. */
double descendants_cpu_seconds(pid_t ancestor, const char *cgroup_folder);
