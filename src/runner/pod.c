#include "runner/pod.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/unix_socket.h"
#include "runner/descendants.h"
#include "runner/report.h"
#include "shim/gcs.h"

#define KNOCK_PAUSE_NS 20000000
#define SAMPLE_SECONDS 1

bool pod_passes_on(const char *variable)
{
    static const char *const withheld[] = {"KUBERNETES_SERVICE_", "KUBERNETES_PORT",
                                           "JOB_COMPLETION_INDEX="};
    for (size_t i = 0; i < COUNT_OF(withheld); i++)
        if (slice_starts_with(slice_of(variable), slice_of(withheld[i])))
            return false;
    return true;
}

static bool await_signal(int number, struct timespec patience)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    return sigtimedwait(&wanted, NULL, &patience) == number;
}

int pod_await_door(const char *door)
{
    int fd;
    while ((fd = unix_socket_connect(door, 0)) < 0)
        if (await_signal(SIGTERM, (struct timespec){0, KNOCK_PAUSE_NS}))
            break;
    return fd;
}

static bool link_each_bucket(const char *buckets)
{
    DIR *listing = opendir(buckets);
    if (!listing)
        return false;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = *entry->d_name == '.' ||
             symlink(path_join(buckets, entry->d_name).text, path_join(GCS, entry->d_name).text) ==
                 0 ||
             errno == EEXIST;
    closedir(listing);
    return ok;
}

/* Without root we cannot write to /, so the pod has brought an empty /gcs. */
void pod_furnish(const char *buckets)
{
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", 01777);
    rmdir(GCS);
    if (symlink(buckets, GCS) != 0 && !link_each_bucket(buckets))
        report_text(REPORT_WARNING, GCS " cannot be made: %s", strerror(errno));
}

static void record_cpu(const char *door)
{
    struct path path = path_format("%s" POD_CPU_SUFFIX, door),
                partial = path_format("%s~", path.text);
    FILE *file = fopen(partial.text, "we");
    if (!file)
        return;
    fprintf(file, "%.2f\n", descendants_cpu_seconds(getpid(), NULL));
    if (fclose(file) == 0)
        rename(partial.text, path.text);
}

void pod_await_init(pid_t init, const char *door)
{
    double due = 0;
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) != init && reaped >= 0;) {
        if (clock_seconds() >= due) {
            record_cpu(door);
            due = clock_seconds() + SAMPLE_SECONDS;
        }
        if (!reaped)
            await_signal(SIGCHLD, (struct timespec){SAMPLE_SECONDS});
    }
}
