#include "platform/executor/kubernetes/watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/thread.h"
#include "platform/executor/kubernetes/reflection.h"

/* A watch may be silent for as long as it lasts, so this bounds how late a dead server is noticed.
 */
#define WATCH_SECONDS 25
#define TRIAL_SECONDS 1 /* of a watch after a failure, which shows by ending that all is well */
#define SPARE_SECONDS 5
#define FIRST_PAUSE_SECONDS 0.1
#define LONGEST_PAUSE_SECONDS 3.0
#define FIRST_ANSWER_SECONDS 2

struct kube_watch {
    struct kube_api *api;
    char *path;
    int change_fd, stop_fd;
    atomic_bool is_stopped;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_tried;
    struct reflection reflection; /* only the thread changes it */
    unsigned rounds;
    struct err trouble; /* its code is 0 while the reflection is current */
};

/* With the lock, which it gives up. */
static void announce(struct kube_watch *w)
{
    if (w->reflection.has_changed)
        eventfd_write(w->change_fd, 1);
    w->reflection.has_changed = false;
    pthread_mutex_unlock(&w->lock);
}

static bool list(struct kube_watch *w, struct err *err)
{
    struct kube_request request = {"GET", w->path, .is_abandoned = &w->is_stopped};
    json_t *all = kube_api_list(w->api, &request, err);
    pthread_mutex_lock(&w->lock);
    bool ok = all && reflection_take_list(&w->reflection, all, err);
    json_decref(all);
    announce(w);
    return ok;
}

static bool receive(void *watch, struct slice bytes, struct err *err)
{
    struct kube_watch *w = watch;
    pthread_mutex_lock(&w->lock);
    bool ok = reflection_take_events(&w->reflection, bytes, err);
    announce(w);
    return ok;
}

static bool follow(struct kube_watch *w, int seconds, struct err *err)
{
    struct buf path = BUF_WITH_LIMIT(PATH_MAX);
    buf_printf(&path,
               "%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=", w->path,
               seconds);
    url_encode(&path, slice_of(w->reflection.version), "");
    struct kube_request request = {"GET",
                                   buf_string(&path),
                                   .silence_seconds = seconds + SPARE_SECONDS,
                                   .is_abandoned = &w->is_stopped,
                                   .receive = receive,
                                   .context = w};
    bool ok = kube_api_send(w->api, &request, err);
    buf_fini(&path);
    reflection_end_events(&w->reflection);
    if (request.status == 410 || request.status == 504) /* too old, or ahead of a restored etcd */
        *w->reflection.version = '\0';
    return ok;
}

static void conclude(struct kube_watch *w, const struct err *trouble)
{
    pthread_mutex_lock(&w->lock);
    w->reflection.has_changed = w->trouble.code != trouble->code;
    w->trouble = *trouble;
    w->rounds++;
    pthread_cond_broadcast(&w->has_tried);
    announce(w);
}

static void *run(void *watch)
{
    struct kube_watch *w = watch;
    double pause = 0;
    for (bool has_failed = false; !w->is_stopped;) {
        double began = clock_seconds();
        struct err err;
        bool lists = !*w->reflection.version;
        bool ok =
            lists ? list(w, &err) : follow(w, has_failed ? TRIAL_SECONDS : WATCH_SECONDS, &err);
        err.code = ok ? 0 : ERR_UNAVAILABLE;
        if (ok || lists || has_failed) /* one cut is no news */
            conclude(w, ok ? &(struct err){0} : &err);
        has_failed = !ok;
        /* Nor is a server to be hammered that ends each watch at once. */
        if (clock_seconds() - began >= TRIAL_SECONDS && ok)
            pause = 0;
        else if (!ok || !lists)
            pause = CLAMP(2 * pause, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS);
        poll(&(struct pollfd){w->stop_fd, POLLIN}, 1, ok && lists ? 0 : (int)(pause * 1000));
    }
    return NULL;
}

static void release(struct kube_watch *w)
{
    kube_api_free(w->api);
    reflection_fini(&w->reflection);
    pthread_cond_destroy(&w->has_tried);
    close(w->stop_fd);
    free(w->path);
    free(w);
}

struct kube_watch *kube_watch_start(struct kube_api *api, const char *path, int change_fd,
                                    struct err *err)
{
    struct kube_watch *w = NEW(struct kube_watch);
    *w = (struct kube_watch){api, mem_copy_string(path), change_fd, eventfd(0, EFD_CLOEXEC),
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    err_format(&w->trouble, ERR_UNAVAILABLE, "Kubernetes has not answered yet");
    thread_init_condition(&w->has_tried);
    reflection_init(&w->reflection);
    if (thread_start(&w->thread, "watch", run, w, err))
        return w;
    release(w);
    return NULL;
}

void kube_watch_stop(struct kube_watch *w)
{
    if (!w)
        return;
    w->is_stopped = true;
    eventfd_write(w->stop_fd, 1);
    pthread_join(w->thread, NULL);
    release(w);
}

/* An event replaces an object and never changes one, so they can be shared. */
static json_t *new_groups(json_t *objects, const char *label)
{
    json_t *groups = json_object(), *object;
    const char *name;
    json_object_foreach(objects, name, object) {
        const char *value = json_get_string(kube_get(object, "metadata.labels"), label);
        if (!json_object_get(groups, value))
            json_object_set_new(groups, value, json_array());
        json_array_append(json_object_get(groups, value), object);
    }
    return groups;
}

json_t *kube_watch_group(struct kube_watch *w, const char *label, struct err *err)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FIRST_ANSWER_SECONDS;
    pthread_mutex_lock(&w->lock);
    while (!w->rounds && pthread_cond_timedwait(&w->has_tried, &w->lock, &deadline) == 0)
        continue;
    *err = w->trouble;
    json_t *groups = err->code ? NULL : new_groups(w->reflection.objects, label);
    pthread_mutex_unlock(&w->lock);
    return groups;
}
