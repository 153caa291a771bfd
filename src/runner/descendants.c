#include "runner/descendants.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "runner/cgroup.h"

struct process {
    pid_t pid, parent;
};

/* /proc shows another PID namespace if ours was made without mounting it afresh. */
static bool proc_is_ours(void)
{
    return strtol(kernel_file_read("/proc/self", "stat").text, NULL, 10) == getpid();
}

static pid_t parent_of(const char *pid)
{
    /* PID (NAME) STATE PARENT, where the name may hold anything. */
    struct kernel_text stat = kernel_file_read(path_join("/proc", pid).text, "stat");
    const char *end = strrchr(stat.text, ')');
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

static struct process *list_processes(size_t *count)
{
    struct process *all = NULL;
    size_t capacity = 0;
    *count = 0;
    DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
    if (!proc)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 1)
            continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 256;
            all = mem_resize(all, *count, capacity, sizeof *all);
        }
        all[(*count)++] = (struct process){pid, parent_of(entry->d_name)};
    }
    closedir(proc);
    return all;
}

static void signal_below(struct process *all, size_t count, pid_t parent, int number, bool deeply)
{
    for (size_t i = 0; i < count; i++) {
        if (all[i].parent != parent)
            continue;
        all[i].parent = 0;
        kill(all[i].pid, number);
        if (deeply)
            signal_below(all, count, all[i].pid, number, true);
    }
}

static void send_signal(int number, bool deeply)
{
    if (getpid() == 1) {
        kill(-1, number); /* the namespace holds nothing else */
        return;
    }
    size_t count;
    struct process *all = list_processes(&count);
    signal_below(all, count, getpid(), number, deeply);
    free(all);
}

void descendants_signal(int number)
{
    send_signal(number, true);
}

/* Only children are killed, whose ids cannot be reused until we reap them. Theirs become ours. */
void descendants_end(void)
{
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (reaped == 0) {
            send_signal(SIGKILL, false);
            waitpid(-1, NULL, __WALL);
        }
    }
}
